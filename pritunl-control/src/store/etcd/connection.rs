//! gRPC on one HTTP/2 connection to one member.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use h2::client::SendRequest;
use h2::{RecvStream, SendStream};
use http::Request;
use prost::Message;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::endpoint::Endpoint;
use super::fault::Fault;
use super::grpc;
use super::wire::{Call, Get};

const PING_INTERVAL: Duration = Duration::from_secs(1);
const ANSWER_LIMIT: Duration = Duration::from_secs(2);
const WINDOW_BYTES: u32 = 4 << 20;

/// Closed when dropped, or when the member stops answering.
pub(super) struct Connection {
    caller: Caller,
    task: AbortHandle,
}

#[derive(Clone)]
struct Caller {
    endpoint: Endpoint,
    sender: SendRequest<Bytes>,
}

impl Connection {
    /// The member is pinged by reading `ping_key`.
    pub(super) async fn open(
        endpoint: &Endpoint,
        tls: Option<&TlsConnector>,
        ping_key: &str,
    ) -> Result<Self, Fault> {
        let opening = async {
            let socket = TcpStream::connect((endpoint.host(), endpoint.port)).await;
            let socket = socket.map_err(Fault::away)?;
            socket.set_nodelay(true).map_err(Fault::away)?;
            let Some(tls) = tls else { return Self::over(socket, endpoint, ping_key).await };
            let name = ServerName::try_from(endpoint.host().to_owned())
                .map_err(|error| Fault::Refused(error.to_string()))?;
            let mut socket = BufReader::new(tls.connect(name, socket).await.map_err(tls_fault)?);
            // In TLS 1.3, a client's certificate is refused only after the handshake.
            socket.fill_buf().await.map_err(tls_fault)?;
            Self::over(socket, endpoint, ping_key).await
        };
        in_time(opening).await.map_err(|fault| fault.at(endpoint))
    }

    async fn over(
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        endpoint: &Endpoint,
        ping_key: &str,
    ) -> Result<Self, Fault> {
        let handshake = h2::client::Builder::new()
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES)
            .handshake(socket);
        let (sender, traffic) = handshake.await.map_err(Fault::away)?;
        let caller = Caller { endpoint: endpoint.clone(), sender };
        let pings = caller.clone().ping(ping_key.to_owned());
        let task = tokio::spawn(async move {
            tokio::select! {
                _ = traffic => {}
                () = pings => {}
            }
        });
        Ok(Self { caller, task: task.abort_handle() })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.task.is_finished()
    }

    /// Fails everything that is under way on it.
    pub(super) fn close(&self) {
        self.task.abort();
    }

    pub(super) async fn call<C: Call>(&self, request: &C) -> Result<C::Reply, Fault> {
        self.caller.call(request).await
    }

    /// Waits for the first reply, and gives those after it.
    pub(super) async fn subscribe<C: Call>(
        &self,
        request: &C,
    ) -> Result<(C::Reply, Replies), Fault> {
        let start = async {
            let mut replies = self.caller.send(request, false).await?;
            Ok((replies.next().await?, replies))
        };
        in_time(start).await.map_err(|fault| fault.at(&self.caller.endpoint))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

impl Caller {
    /// Ends when the member is silent or has no leader. These are reads because etcd hangs up on
    /// HTTP/2's own pings when they are less than five seconds apart.
    async fn ping(self, key: String) {
        let ping = Get { serializable: true, ..Get::key(key) };
        loop {
            sleep(PING_INTERVAL).await;
            if let Err(Fault::Away(cause)) = self.call(&ping).await {
                return tracing::warn!("{cause}");
            }
        }
    }

    async fn call<C: Call>(&self, request: &C) -> Result<C::Reply, Fault> {
        let call = async {
            let mut replies = self.send(request, true).await?;
            let reply = replies.next().await?;
            // Leaving before the end would reset the stream, and servers ration resets.
            _ = replies.body.trailers().await;
            Ok(reply)
        };
        in_time(call).await.map_err(|fault| fault.at(&self.endpoint))
    }

    async fn send<C: Call>(&self, request: &C, last: bool) -> Result<Replies, Fault> {
        let frame = grpc::frame(request)?;
        let head = Request::post(format!("{}{}", self.endpoint, C::PATH))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            // A member that is cut off from the others then refuses, where it would say nothing.
            .header("hasleader", "true")
            .body(())
            .map_err(|error| Fault::Refused(error.to_string()))?;
        let mut sender = self.sender.clone().ready().await.map_err(Fault::away)?;
        let (response, mut requests) = sender.send_request(head, false).map_err(Fault::away)?;
        // If the member has refused already, its response says why.
        _ = requests.send_data(frame, last);
        let (head, body) = response.await.map_err(Fault::away)?.into_parts();
        if !head.status.is_success() {
            return Err(Fault::Away(format!("it answers with HTTP status {}", head.status)));
        }
        grpc::check_status(&head.headers)?;
        Ok(Replies { body, buffer: BytesMut::new(), _requests: requests })
    }
}

/// The replies to one request.
pub(super) struct Replies {
    body: RecvStream,
    buffer: BytesMut,
    _requests: SendStream<Bytes>,
}

impl Replies {
    /// Their end is a fault too.
    pub(super) async fn next<M: Message + Default>(&mut self) -> Result<M, Fault> {
        loop {
            if let Some(reply) = grpc::take(&mut self.buffer)? {
                return Ok(reply);
            }
            let Some(data) = self.body.data().await else {
                let trailers = self.body.trailers().await.map_err(Fault::away)?;
                grpc::check_status(&trailers.unwrap_or_default())?;
                return Err(Fault::away("its answer ended early"));
            };
            let data = data.map_err(Fault::away)?;
            self.body.flow_control().release_capacity(data.len()).map_err(Fault::away)?;
            self.buffer.extend_from_slice(&data);
        }
    }
}

fn tls_fault(error: io::Error) -> Fault {
    match error.kind() {
        io::ErrorKind::InvalidData => Fault::Refused(format!("TLS failed: {error}")),
        _ => Fault::away(error),
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = |_| Fault::Away(format!("no answer in {ANSWER_LIMIT:?}"));
    timeout(ANSWER_LIMIT, work).await.map_err(late)?
}
