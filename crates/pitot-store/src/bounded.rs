//! Reads a long list in pieces, and stops at a number of bytes as well as at a number of rows.

use crate::Result;

/// A read ends with the piece that takes it past this.
pub const BYTES_PER_READ: usize = 8 * 1024 * 1024;
/// A row holds at most 128 KiB of `extra` or `conf`, which bounds a piece.
const ROWS_PER_PIECE: usize = 128;

/// The result of [`read_bounded`].
#[derive(Debug)]
pub struct Bounded<T> {
    /// The rows that were read, in order.
    pub rows: Vec<T>,
    /// Whether a limit ended the read, and not the end of the list.
    pub is_cut: bool,
}

/// Reads up to `limit` rows. `read_piece` gets the last row so far, and how many rows after it to return.
pub async fn read_bounded<T, Piece: Future<Output = Result<Vec<T>>>>(
    limit: usize,
    bytes_of: impl Fn(&T) -> usize,
    read_piece: impl Fn(Option<&T>, usize) -> Piece,
) -> Result<Bounded<T>> {
    let mut rows = Vec::new();
    let mut bytes = 0;
    while rows.len() < limit && bytes < BYTES_PER_READ {
        let wanted = ROWS_PER_PIECE.min(limit - rows.len());
        let piece = read_piece(rows.last(), wanted).await?;
        let is_last = piece.len() < wanted;
        bytes += piece.iter().map(&bytes_of).sum::<usize>();
        rows.extend(piece);
        if is_last {
            return Ok(Bounded { rows, is_cut: false });
        }
    }
    Ok(Bounded { rows, is_cut: true })
}
