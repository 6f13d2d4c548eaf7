//! `pci probe`: asks a server in this guest whether it is well.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream, UdpSocket};

const MAX_STATUS_LINE: u64 = 200;

/// Tries loopback, and then the guest's own address, as a server may listen on that alone.
fn connect(port: u16) -> io::Result<TcpStream> {
    // Connecting a UDP socket only picks a route. Nothing is sent.
    let own = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).and_then(|socket| {
        socket.connect((Ipv4Addr::new(192, 0, 2, 1), 9))?;
        socket.local_addr()
    });
    let others = [IpAddr::from(Ipv6Addr::LOCALHOST)].into_iter().chain(own.map(|it| it.ip()));
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).or_else(|refusal| {
        others.into_iter().find_map(|it| TcpStream::connect((it, port)).ok()).ok_or(refusal)
    })
}

pub(super) fn run(port: u16, path: Option<&str>) -> io::Result<()> {
    let mut stream = connect(port)?;
    let Some(path) = path else { return Ok(()) };
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    let mut line = Vec::new();
    BufReader::new((&stream).take(MAX_STATUS_LINE)).read_until(b'\n', &mut line)?;
    match status_in(&line) {
        // Hanging up early would make the server log a broken pipe for every check.
        Some(200..400) => drop(io::copy(&mut stream, &mut io::sink())),
        Some(status) => return Err(io::Error::other(format!("status {status}"))),
        None => return Err(io::Error::other("the answer is not HTTP")),
    }
    Ok(())
}

pub(crate) fn status_in(line: &[u8]) -> Option<u16> {
    String::from_utf8_lossy(line).strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()
}
