//! Undoes a reply's `Content-Encoding`. Pitot asks for none, but object stores and gateways send one all the same.

use std::io::Read;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use crate::Fault;

/// The most encodings that one reply may have. More would serve only to make work.
const LAYERS: usize = 3;

/// Decodes a body by `encodings`, the value of its `Content-Encoding`. No more than `max_bytes` are ever unpacked from
/// one layer.
pub(super) fn decompress(mut body: Vec<u8>, encodings: &str, max_bytes: usize) -> Result<Vec<u8>, Fault> {
    if encodings.split(',').count() > LAYERS {
        return Err(Fault::permanent(format!("the reply is compressed more than {LAYERS} times")));
    }
    for encoding in encodings.rsplit(',').map(|encoding| encoding.trim().to_ascii_lowercase()) {
        let packed = body.as_slice();
        let decoder: Box<dyn Read + '_> = match encoding.as_str() {
            // The reply to a HEAD names an encoding and has no body.
            _ if packed.is_empty() => break,
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
            "deflate" if has_zlib_header(packed) => Box::new(ZlibDecoder::new(packed)),
            "deflate" => Box::new(DeflateDecoder::new(packed)),
            "br" | "zstd" | "compress" => {
                return Err(Fault::permanent(format!("the reply is compressed with {encoding}, not gzip or deflate")));
            }
            // Any other value is ignored, such as `identity`, or a character set that was put in the wrong header.
            _ => continue,
        };
        let mut unpacked = Vec::new();
        let outcome = decoder.take(max_bytes as u64 + 1).read_to_end(&mut unpacked);
        outcome.map_err(|error| Fault::transient(format!("the reply is not valid {encoding}: {error}")))?;
        if unpacked.len() > max_bytes {
            return Err(too_large(max_bytes));
        }
        body = unpacked;
    }
    Ok(body)
}

pub(super) fn too_large(max_bytes: usize) -> Fault {
    Fault::permanent(format!("the reply is larger than the limit of {} MiB", max_bytes >> 20))
}

/// Servers send `deflate` both with and without the header of RFC 1950.
fn has_zlib_header(packed: &[u8]) -> bool {
    matches!(*packed, [method, flags, ..] if method & 0x0F == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    fn all(mut encoder: impl Read) -> Vec<u8> {
        let mut packed = Vec::new();
        encoder.read_to_end(&mut packed).unwrap();
        packed
    }

    #[test]
    fn each_encoding_is_undone_within_the_limit() {
        let text: &[u8] = &[b'x'; 1_000];
        let level = Compression::fast();
        let gzip = all(GzEncoder::new(text, level));
        for (encoding, packed) in [
            ("deflate", all(ZlibEncoder::new(text, level))),
            ("deflate", all(DeflateEncoder::new(text, level))),
            ("gzip, deflate", all(ZlibEncoder::new(gzip.as_slice(), level))),
            ("GZIP", gzip.clone()),
        ] {
            assert_eq!(decompress(packed.clone(), encoding, 1_000).unwrap(), text, "{encoding}");
            assert!(decompress(packed, encoding, 999).unwrap_err().message.contains("limit"), "{encoding}");
        }
        assert!(decompress(gzip[..12].to_vec(), "gzip", 1_000).unwrap_err().message.contains("not valid gzip"));
        assert!(decompress(gzip, "br", 1_000).unwrap_err().message.contains("with br"));
        assert_eq!(decompress(Vec::new(), "gzip", 1_000), Ok(Vec::new()));
    }
}
