//! Connections over a serial line, which has none of its own.
//!
//! The host begins each with a mark, and the guest answers with the same one. What either side got
//! before that is left over from an earlier connection. Data never looks like a mark, as the byte
//! that starts one is escaped.

const ESCAPE: u8 = 0xff;
const LITERAL: u8 = 0;
const MARK: u8 = 1;
const DIGITS: usize = 16;

/// The name of the virtio-serial port that a full machine's agent accepts its host on.
pub const PORT_NAME: &str = "pods.agent";

/// The bytes that begin the connection with this number.
pub fn mark(connection: u64) -> Vec<u8> {
    [&[ESCAPE, MARK], format!("{connection:0DIGITS$x}").as_bytes()].concat()
}

/// The bytes that stand for `data` on the line.
pub fn escape(data: &[u8]) -> Vec<u8> {
    let mut line = Vec::with_capacity(data.len());
    for part in data.split_inclusive(|byte| *byte == ESCAPE) {
        line.extend(part);
        line.extend(part.ends_with(&[ESCAPE]).then_some(LITERAL));
    }
    line
}

/// Reads a line's bytes, however they are cut up.
///
/// ```
/// use pritunl_agent::protocol::serial::{Decoder, escape, mark};
///
/// let (mut decoder, mut data) = (Decoder::default(), Vec::new());
/// let line = [escape(b"stale"), mark(7), escape(&mark(8))].concat();
/// assert_eq!(decoder.decode(&line, &mut data), Some(7));
/// assert_eq!(data, mark(8));
/// ```
#[derive(Debug, Default)]
pub struct Decoder {
    is_escaped: bool,
    /// The digits so far of a mark.
    number: Option<String>,
}

impl Decoder {
    /// Adds the data in `line` to `data`, which each mark empties. Returns the last mark's number.
    pub fn decode(&mut self, line: &[u8], data: &mut Vec<u8>) -> Option<u64> {
        let mut begun = None;
        for &byte in line {
            let was_escaped = std::mem::replace(&mut self.is_escaped, byte == ESCAPE);
            match (byte, &mut self.number) {
                (ESCAPE, _) => self.number = None,
                (MARK, _) if was_escaped => self.number = Some(String::new()),
                (_, _) if was_escaped => data.push(ESCAPE),
                (_, Some(digits)) => digits.push(byte.into()),
                (_, None) => data.push(byte),
            }
            if let Some(digits) = self.number.take_if(|it| it.len() >= DIGITS) {
                data.clear();
                begun = Some(u64::from_str_radix(&digits, 16).unwrap_or(0));
            }
        }
        begun
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_whole_wherever_the_last_one_was_cut() {
        let sent = [ESCAPE, MARK, ESCAPE, ESCAPE, LITERAL, 9];
        let earlier = [mark(1), escape(&sent)].concat();
        for cut in 0..=earlier.len() {
            let line = [&earlier[..cut], &mark(u64::MAX), &escape(&sent)].concat();
            let (mut decoder, mut data) = (Decoder::default(), Vec::new());
            let marks: Vec<_> =
                line.chunks(3).flat_map(|it| decoder.decode(it, &mut data)).collect();
            assert_eq!((marks.last(), &data[..]), (Some(&u64::MAX), &sent[..]));
        }
    }
}
