//! The stated limits of one template and one rendering.

pub const SOURCE_BYTES: usize = 1024 * 1024;
pub const OUTPUT_BYTES: usize = 1024 * 1024;
/// The most steps in one rendering. A step is one instruction, or 64 bytes of text made.
pub const FUEL: u64 = 2_000_000;
/// Depth of blocks and macro calls while rendering; a call counts six.
pub const RECURSION: usize = 200;
/// The most names and operators in one tag. With `BRANCHES`, this bounds the depth of the syntax tree, and so the
/// stack.
pub const TAG_TOKENS: usize = 500;
/// The most `elif`s in one `if`.
pub const BRANCHES: usize = 100;
/// Levels of nesting in a list or dict.
pub const VALUE_DEPTH: usize = 128;
/// Memory for compiled templates.
pub const CACHE_BYTES: usize = 64 * 1024 * 1024;
/// Levels of nesting in a shell script that holds outside text.
pub const SHELL_DEPTH: usize = 64;
/// The size of one piece of outside text in a script. Linux allows 128 KiB for an environment variable and its name.
pub const SHELL_DATA_BYTES: usize = 127 * 1024;
