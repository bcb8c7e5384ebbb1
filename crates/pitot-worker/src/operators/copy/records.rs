//! Reads CSV and JSON Lines a record at a time, in bounded memory.

use std::io::Cursor;

use futures::TryStreamExt;
use pitot_connect::Cell;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::{ReaderStream, StreamReader};

use super::csv_fields::Splitter;

/// This limit keeps an unclosed quote, or a file without line breaks, from being read into memory whole.
const RECORD_BYTES: u64 = 16 * 1024 * 1024;
const BUFFER_BYTES: usize = 64 * 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const GZIP_MARK: &[u8] = b"\x1F\x8B";
const ONE_OBJECT_A_LINE: &str = "`format: jsonl` needs one object on each line; convert the file with";

pub type Input = Box<dyn AsyncRead + Send + Unpin>;

/// A record and the line on which it starts.
pub type Numbered<Record> = Result<Option<(u64, Record)>, String>;

pub struct Csv {
    reader: BufReader<Input>,
    delimiter: u8,
    /// The line that was read last, and its number.
    text: Vec<u8>,
    line: u64,
}

impl Csv {
    pub async fn open(input: Input, delimiter: u8) -> Result<Self, String> {
        let reader = BufReader::with_capacity(BUFFER_BYTES, text_of(input).await?);
        Ok(Self { reader, delimiter, text: Vec::new(), line: 0 })
    }

    /// Returns the next record that is not blank. An empty field is null.
    pub async fn next(&mut self) -> Numbered<Vec<Cell>> {
        while let Some((line, fields)) = self.next_fields().await? {
            // Spreadsheets leave rows of nothing but separators.
            if fields.iter().all(|field| field.trim_ascii().is_empty()) {
                continue;
            }
            let mut cells = Vec::with_capacity(fields.len());
            for field in fields {
                let text = String::from_utf8(field).map_err(|_| format!("line {line} is not UTF-8"))?;
                cells.push(if text.is_empty() { Cell::Null } else { Cell::Text(text) });
            }
            return Ok(Some((line, cells)));
        }
        Ok(None)
    }

    /// Reads the lines of one record. It has several if a quoted field holds a line break.
    async fn next_fields(&mut self) -> Numbered<Vec<Vec<u8>>> {
        let line = self.line + 1;
        let mut splitter = Splitter::new(self.delimiter);
        let mut limited = (&mut self.reader).take(RECORD_BYTES);
        loop {
            self.text.clear();
            limited.read_until(b'\n', &mut self.text).await.map_err(|error| error.to_string())?;
            if limited.limit() == 0 {
                return Err(too_long(line));
            }
            if self.text.is_empty() && splitter.is_in_quotes() {
                return Err(format!("line {line}: a quote is never closed"));
            }
            if self.text.is_empty() {
                return Ok(None);
            }
            self.line += 1;
            splitter.push_line(&self.text).map_err(|stray| format!("line {line}: {stray}"))?;
            if !splitter.is_in_quotes() {
                return Ok(Some((line, splitter.into_fields())));
            }
        }
    }
}

pub struct JsonLines {
    reader: BufReader<Input>,
    text: Vec<u8>,
    line: u64,
}

impl JsonLines {
    pub async fn open(input: Input) -> Result<Self, String> {
        Ok(Self { reader: BufReader::with_capacity(BUFFER_BYTES, text_of(input).await?), text: Vec::new(), line: 0 })
    }

    /// Returns the keys and values of the next line that is not blank, in order.
    pub async fn next(&mut self) -> Numbered<Vec<(String, Cell)>> {
        loop {
            self.text.clear();
            self.line += 1;
            let line = self.line;
            let mut limited = (&mut self.reader).take(RECORD_BYTES);
            match limited.read_until(b'\n', &mut self.text).await.map_err(|error| error.to_string())? as u64 {
                0 => return Ok(None),
                _ if self.text.trim_ascii_start().starts_with(b"[") => {
                    return Err(format!("line {line} begins a JSON array, but {ONE_OBJECT_A_LINE} `jq -c '.[]'`"));
                }
                RECORD_BYTES => return Err(too_long(line)),
                _ if self.text.trim_ascii().is_empty() => continue,
                _ => {}
            }
            if str::from_utf8(&self.text).is_err() {
                return Err(format!("line {line} is not UTF-8"));
            }
            return match Cell::members_of_json(self.text.trim_ascii_end()) {
                Ok(members) => Ok(Some((line, members))),
                Err(error) if error.is_data() => Err(format!("line {line} is not a JSON object")),
                Err(error) if error.is_eof() => Err(format!(
                    "line {line} ends within an object, but {ONE_OBJECT_A_LINE} `jq -c .`, unless it is cut short"
                )),
                Err(error) => Err(format!("line {line} is not JSON: {}", syntax_problem(&self.text, &error))),
            };
        }
    }
}

/// Explains why a line is not JSON. Python's `json` module writes NaN and Infinity, so those are named.
fn syntax_problem(text: &[u8], error: &serde_json::Error) -> String {
    let column = error.column();
    let (before, rest) = text.split_at(column.saturating_sub(1).min(text.len()));
    let Some(word) = ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word.as_bytes())) else {
        return error.to_string().replace("line 1 ", "");
    };
    let sign = if before.ends_with(b"-") { "-" } else { "" };
    // With a number in place of the word, the object can be closed here, unless the word is within a nested value.
    let members = Cell::members_of_json(&[before, b"0}".as_slice()].concat()).unwrap_or_default();
    let place = match members.last() {
        Some((key, _)) => format!("the key {key:?}"),
        None => format!("column {column}"),
    };
    format!("{place} has {sign}{word}, which JSON does not allow; write null, or the string \"{sign}{word}\"")
}

/// Refuses gzip, drops a byte order mark, and makes the lines end in a line feed.
async fn text_of(mut input: Input) -> Result<Input, String> {
    let mut start = Vec::new();
    (&mut input).take(BUFFER_BYTES as u64).read_to_end(&mut start).await.map_err(|error| error.to_string())?;
    if start.starts_with(GZIP_MARK) {
        return Err("it is compressed, and only plain text can be read".to_owned());
    }
    let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).to_vec();
    let first_break = start.windows(2).find(|pair| b"\r\n".contains(&pair[0]));
    let ends_lines_in_cr = first_break.is_some_and(|pair| pair[0] == b'\r' && !b"\r\n".contains(&pair[1]));
    let text = Cursor::new(start).chain(input);
    if !ends_lines_in_cr {
        return Ok(Box::new(text));
    }
    // Excel's Macintosh format ends lines with a carriage return alone.
    let to_lf = |byte: u8| if byte == b'\r' { b'\n' } else { byte };
    Ok(Box::new(StreamReader::new(
        ReaderStream::new(text).map_ok(move |bytes| Cursor::new(Vec::from_iter(bytes.into_iter().map(to_lf)))),
    )))
}

fn too_long(line: u64) -> String {
    format!("line {line}: the record is longer than {} MiB; is a quote left open?", RECORD_BYTES >> 20)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn text(cell: &Cell) -> Value {
        if *cell == Cell::Null { Value::Null } else { cell.text().into_owned().into() }
    }

    async fn csv(input: impl AsyncRead + Send + Unpin + 'static) -> Result<Value, String> {
        let mut reader = Csv::open(Box::new(input), b',').await?;
        let mut records = Vec::new();
        while let Some((line, cells)) = reader.next().await? {
            records.push((line, Value::from_iter(cells.iter().map(text))));
        }
        Ok(json!(records))
    }

    async fn jsonl(input: impl AsyncRead + Send + Unpin + 'static) -> Result<Value, String> {
        let mut reader = JsonLines::open(Box::new(input)).await?;
        let mut records = Vec::new();
        while let Some((line, members)) = reader.next().await? {
            records.push((line, Value::from_iter(members.iter().map(|(key, cell)| (key.clone(), text(cell))))));
        }
        Ok(json!(records))
    }

    #[tokio::test]
    async fn csv_is_read_as_spreadsheets_write_it() {
        let text = "\u{FEFF}\"id\",note\r\n1,\"two\r\nlines, \"\"é\"\"\"\r\n\r\n\n2,\r\n,last".as_bytes();
        let expected =
            json!([[1, ["id", "note"]], [2, ["1", "two\r\nlines, \"é\""]], [6, ["2", null]], [7, [null, "last"]]]);
        for cut in 0..=text.len() {
            assert_eq!(csv(text[..cut].chain(&text[cut..])).await.as_ref(), Ok(&expected), "cut at {cut}");
        }
        assert_eq!(csv(&b"a,b\r1,2\r"[..]).await, Ok(json!([[1, ["a", "b"]], [2, ["1", "2"]]])));
        assert_eq!(csv(&b""[..]).await, Ok(json!([])));
    }

    #[tokio::test]
    async fn bad_csv_is_refused_with_its_line() {
        assert_eq!(csv(&b"a,b\n1,\"open\n2,x\n"[..]).await.unwrap_err(), "line 2: a quote is never closed");
        assert_eq!(csv(&b"a\r\nb\r\n\xE9\r\n"[..]).await.unwrap_err(), "line 3 is not UTF-8");
        assert!(csv(&b"\x1F\x8B\x08"[..]).await.unwrap_err().contains("compressed"));
    }

    #[tokio::test]
    async fn a_stray_quote_is_refused_and_not_dropped() {
        for text in ["a,b\n1,\"12\" pipe\"\n", "a,b\n1,\"a\"b"] {
            let error = csv(text.as_bytes()).await.unwrap_err();
            assert!(error.starts_with("line 2: field 2 has text after its closing quote"), "{error}");
        }
        assert!(csv(&b"\"a\";\"b\""[..]).await.unwrap_err().contains("delimiter: \";\""));
        assert_eq!(csv(&b"12\" pipe,\"\"\"\""[..]).await, Ok(json!([[1, ["12\" pipe", "\""]]])));
    }

    #[tokio::test]
    async fn nan_and_infinity_are_named() {
        for (text, cause) in [
            (r#"{"a": 1, "b": NaN}"#, "the key \"b\" has NaN"),
            (r#"{"a": -Infinity}"#, "the key \"a\" has -Infinity"),
            (r#"{"a": [Infinity]}"#, "column 8 has Infinity"),
        ] {
            let error = jsonl(text.as_bytes()).await.unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[tokio::test]
    async fn json_lines_are_objects() {
        let text = "\u{FEFF}{\"a\": 1}\r\n\n  \n{\"a\": {\"b\": null}}".as_bytes();
        assert_eq!(jsonl(text).await, Ok(json!([[1, {"a": "1"}], [4, {"a": "{\"b\": null}"}]])));
        assert_eq!(jsonl(&b"{}\n1\n"[..]).await.unwrap_err(), "line 2 is not a JSON object");
        assert!(jsonl(&b"[\n{}\n]"[..]).await.unwrap_err().starts_with("line 1 begins a JSON array"));
        assert!(jsonl(&b"{\n}"[..]).await.unwrap_err().starts_with("line 1 ends within an object"));
        let error = jsonl(&b"{}\n\n{\"a\": x}\n"[..]).await.unwrap_err();
        assert_eq!(error, "line 3 is not JSON: expected value at column 7");
    }

    #[tokio::test]
    async fn an_endless_record_is_refused() {
        let endless = || (&b"{}\n\""[..]).chain(tokio::io::repeat(b'x'));
        assert_eq!(csv(endless()).await, Err(too_long(2)));
        assert_eq!(jsonl(endless()).await, Err(too_long(2)));
    }
}
