//! Nomad's HTTP API, with a connection for each request as in Pods' client.

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, header};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

/// The loopback of the benchmark's own network namespace.
const ADDRESS: &str = "127.0.0.1:4646";

pub(super) async fn call(method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
    let body = Full::new(Bytes::from(body.map(Value::to_string).unwrap_or_default()));
    let request = Request::builder().method(method).uri(format!("/v1/{path}"));
    let request = request.header(header::HOST, ADDRESS).body(body)?;

    let stream = TcpStream::connect(ADDRESS).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender.send_request(request).await?;
    let status = response.status();
    let reply = response.into_body().collect().await?.to_bytes();
    ensure!(status.is_success(), "Nomad refused {path}: {}", String::from_utf8_lossy(&reply));
    Ok(serde_json::from_slice(&reply)?)
}
