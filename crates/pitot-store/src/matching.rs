//! Searches a long list in pieces, and stops after a time as well as at a number of rows or bytes.

use std::time::{Duration, Instant};

use crate::BYTES_PER_READ;

/// A search that has passed over rows begins no further piece after this long. Its caller can go on from there.
const LONGEST_SEARCH: Duration = Duration::from_secs(1);
/// It is the most that a triggerer can be asked about at once, and it bounds a piece's `extra` or `conf` too.
const ROWS_PER_PIECE: usize = 100;

/// The result of [`read_matching`].
#[derive(Debug, PartialEq)]
pub struct Matches<Row, Position> {
    /// The rows that match, in the list's order. There may be none, although the list goes on.
    pub rows: Vec<Row>,
    /// The position after which to go on. It is `None` at the end of the list.
    pub next: Option<Position>,
}

/// What one step of a search has read.
pub enum Piece<Row, Position> {
    /// The next rows. Fewer than were asked for mean that the list ends with them.
    Rows(Vec<Row>),
    /// No row up to this position can match, so none was read.
    Skipped(Position),
}

impl<Row, Position> From<Vec<Row>> for Piece<Row, Position> {
    fn from(rows: Vec<Row>) -> Self {
        Self::Rows(rows)
    }
}

/// Returns up to `limit` matching rows from after `start`.
///
/// `weigh` returns the bytes of a row that matches, and `None` for any other row. `read_piece` gets a position, and how
/// many rows after it to return.
pub async fn read_matching<Row, Position: Copy, Error, Read, Reading>(
    limit: usize,
    start: Option<Position>,
    position_of: impl Fn(&Row) -> Position,
    weigh: impl Fn(&Row) -> Option<usize>,
    read_piece: impl Fn(Option<Position>, usize) -> Reading,
) -> Result<Matches<Row, Position>, Error>
where
    Read: Into<Piece<Row, Position>>,
    Reading: Future<Output = Result<Read, Error>>,
{
    let began = Instant::now();
    let mut rows = Vec::new();
    let mut bytes = 0;
    let mut last_seen = start;
    let mut rows_seen = 0;
    // If all rows match, one row more than the limit is enough to tell whether the list goes on.
    let mut wanted = ROWS_PER_PIECE.min(limit + 1);
    loop {
        let piece: Piece<Row, Position> = read_piece(last_seen, wanted).await?.into();
        let piece = match piece {
            Piece::Rows(piece) => piece,
            Piece::Skipped(position) if began.elapsed() >= LONGEST_SEARCH => {
                return Ok(Matches { rows, next: Some(position) });
            }
            Piece::Skipped(position) => {
                last_seen = Some(position);
                continue;
            }
        };
        let is_last = piece.len() < wanted;
        rows_seen += piece.len();
        for row in piece {
            let position = position_of(&row);
            if let Some(weight) = weigh(&row) {
                if rows.len() == limit || bytes >= BYTES_PER_READ {
                    return Ok(Matches { rows, next: last_seen });
                }
                bytes += weight;
                rows.push(row);
            }
            last_seen = Some(position);
        }
        if is_last {
            return Ok(Matches { rows, next: None });
        }
        if rows_seen > rows.len() && began.elapsed() >= LONGEST_SEARCH {
            return Ok(Matches { rows, next: last_seen });
        }
        wanted = ROWS_PER_PIECE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Searches the numbers from 1 to `end` for multiples of `factor`, each of which weighs `bytes`.
    async fn multiples(factor: u64, end: u64, bytes: usize, start: Option<u64>) -> Matches<u64, u64> {
        let weigh = |number: &u64| number.is_multiple_of(factor).then_some(bytes);
        let read_piece = |after: Option<u64>, count: usize| async move {
            Ok::<_, ()>(Vec::from_iter((after.unwrap_or(0) + 1..=end).take(count)))
        };
        read_matching(3, start, |number: &u64| *number, weigh, read_piece).await.unwrap()
    }

    #[tokio::test]
    async fn pages_hold_each_match_once() {
        let first = multiples(150, 1_000, 0, None).await;
        assert_eq!(first.rows, [150, 300, 450]);
        assert_eq!(multiples(150, 1_000, 0, first.next).await, Matches { rows: vec![600, 750, 900], next: None });
    }

    #[tokio::test]
    async fn large_rows_end_a_page_early() {
        assert_eq!(multiples(1, 9, BYTES_PER_READ, None).await, Matches { rows: vec![1], next: Some(1) });
    }

    #[tokio::test]
    async fn a_search_of_an_endless_list_stops_and_says_where() {
        let found = multiples(u64::MAX, u64::MAX, 0, None).await;
        assert!(found.rows.is_empty() && found.next.is_some(), "{found:?}");
    }
}
