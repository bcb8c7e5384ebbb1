//! Lists the files of the Python package, so that the binary carries them.

use std::path::Path;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=python");
    let root = std::env::current_dir()?.join("python");
    let mut entries = String::new();
    for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
        let path = entry?.into_path();
        if let Ok(relative) = path.strip_prefix(&root)
            && path.extension().is_some_and(|ending| ending == "py")
        {
            entries += &format!("({relative:?}, include_str!({path:?})),");
        }
    }
    let out = std::env::var_os("OUT_DIR").expect("cargo names the output folder");
    std::fs::write(Path::new(&out).join("sources.rs"), format!("&[{entries}]"))
}
