//! What the host and the agent in the rig say to each other, over one virtual serial port.

use std::io::{self, Read, Write};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// From the agent: it listens.
    Ready,
    /// From the host: the program, or its next argument.
    Argument,
    /// From the host: `NAME=value`.
    Variable,
    /// From the host: start the command in this folder.
    Start,
    /// From the host. Empty at the end of the input.
    Stdin,
    Stdout,
    Stderr,
    /// From the agent: the command's wait status.
    Exit,
    /// From the host: nothing but an interrupt.
    Pulse,
}

impl Kind {
    const ALL: [Self; 9] = [
        Self::Ready,
        Self::Argument,
        Self::Variable,
        Self::Start,
        Self::Stdin,
        Self::Stdout,
        Self::Stderr,
        Self::Exit,
        Self::Pulse,
    ];
}

pub(super) fn send(mut port: impl Write, kind: Kind, body: &[u8]) -> io::Result<()> {
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    port.write_all(&[&[kind as u8][..], &length.to_le_bytes(), body].concat())
}

pub(super) fn receive(mut port: impl Read) -> io::Result<(Kind, Vec<u8>)> {
    let mut header = [0; 5];
    port.read_exact(&mut header)?;
    let [kind, length @ ..] = header;
    let kind = Kind::ALL.into_iter().find(|it| *it as u8 == kind);
    let kind = kind.ok_or(io::ErrorKind::InvalidData)?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    port.read_exact(&mut body)?;
    Ok((kind, body))
}
