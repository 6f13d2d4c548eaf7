//! Takes connections, and keeps each from harming the others.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::serve::Listener;
use futures_util::{StreamExt, stream};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::access::Pass;
use super::{Server, Shared};
use crate::severable::Severable;

/// For a handshake, and then for each request's head.
const PATIENCE: Duration = Duration::from_secs(10);
/// For each part of a body.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Lets the reply out to one who has revoked their own token.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// Of connections that have shown no token, on each port. One more ends the oldest.
const MAX_STRANGERS: usize = 256;

/// How a connection came in.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(super) enum Entrance {
    /// With the id of its user.
    Socket(u32),
    /// With a certificate of the cluster's authority.
    Node,
    Tls,
    Loopback,
}

/// What is known of a request's connection.
#[derive(Clone)]
pub(super) struct Door {
    pub(super) entrance: Entrance,
    pub(super) from: Option<IpAddr>,
    /// What its present request was let in with.
    shown: watch::Sender<Option<Pass>>,
    is_known: Arc<AtomicBool>,
}

impl Door {
    fn new(entrance: Entrance, from: Option<IpAddr>) -> Self {
        Self { entrance, from, shown: watch::Sender::new(None), is_known: Arc::default() }
    }

    pub(super) fn admit(&self, pass: &Pass) {
        self.is_known.store(true, Ordering::Relaxed);
        self.shown.send_replace(Some(pass.clone()));
    }
}

impl Server {
    /// Answers requests until the future is dropped. Whoever can open the socket may do everything.
    pub async fn serve(self, mut listener: UnixListener) -> io::Result<()> {
        let (router, mut connections) = (self.router(), JoinSet::new());
        loop {
            // This `accept` waits out errors, such as a lack of descriptors.
            let (stream, _) = Listener::accept(&mut listener).await;
            let Ok(peer) = stream.peer_cred() else { continue };
            let door = Door::new(Entrance::Socket(peer.uid()), None);
            connections.spawn(converse(stream, router.clone(), door));
            while connections.try_join_next().is_some() {}
        }
    }

    /// Answers requests in plain HTTP, for a browser on this host, until the future is dropped. Each
    /// needs a token or a session. It fails at once unless the listener is on a loopback address.
    pub fn serve_loopback(self, listener: TcpListener) -> io::Result<impl Future<Output = ()>> {
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() {
            return Err(io::Error::other("plain HTTP is for a loopback address only"));
        }
        self.0.loopback.get_or_init(|| address);
        Ok(self.accept(listener, Entrance::Loopback, converse))
    }

    /// Answers requests over TLS until the future is dropped. A caller with a certificate of this
    /// identity's authority is a node, and may do everything. Any other needs a token or a session.
    #[cfg(feature = "tls")]
    pub async fn serve_tls(self, listener: TcpListener, identity: crate::Identity) {
        let acceptor = tokio_rustls::TlsAcceptor::from(identity.server);
        let secure = move |stream, router, mut door: Door| {
            let handshake = timeout(PATIENCE, acceptor.accept(stream));
            async move {
                let stream = handshake.await??;
                if stream.get_ref().1.peer_certificates().is_some() {
                    door.entrance = Entrance::Node;
                }
                converse(stream, router, door).await
            }
        };
        self.accept(listener, Entrance::Tls, secure).await;
    }

    async fn accept<F: Future<Output = io::Result<()>> + Send + 'static>(
        self,
        mut listener: TcpListener,
        entrance: Entrance,
        talk: impl Fn(Severable<TcpStream>, Router, Door) -> F,
    ) {
        let (router, mut connections) = (self.router(), JoinSet::new());
        let mut strangers = VecDeque::<(AbortHandle, Arc<AtomicBool>)>::new();
        loop {
            let (stream, peer) = Listener::accept(&mut listener).await;
            #[cfg(feature = "tls")]
            let _ = crate::tls::tune(&stream);
            let door = Door::new(entrance, Some(peer.ip()));
            let stream =
                Severable::new(stream, until_void(Arc::clone(&self.0), door.shown.clone()));
            let is_known = Arc::clone(&door.is_known);
            strangers.push_back((connections.spawn(talk(stream, router.clone(), door)), is_known));
            strangers.retain(|(task, is_known)| {
                !task.is_finished() && !is_known.load(Ordering::Relaxed)
            });
            if strangers.len() > MAX_STRANGERS {
                strangers.pop_front().inspect(|oldest| oldest.0.abort());
            }
            while connections.try_join_next().is_some() {}
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    router: Router,
    door: Door,
) -> io::Result<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        door.shown.send_replace(None);
        request.extensions_mut().insert(door.clone());
        router.call(request)
    });
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let connection = settings.serve_connection(TokioIo::new(stream), service).with_upgrades();
    connection.await.map_err(io::Error::other)
}

/// A command or a log that is followed must not outlast the token or the session that began it.
async fn until_void(shared: Arc<Shared>, shown: watch::Sender<Option<Pass>>) {
    let (mut passes, mut is_doomed) = (shown.subscribe(), false);
    loop {
        let (revision, pass) =
            (shared.control.world().revision(), passes.borrow_and_update().clone());
        let is_void = pass.as_ref().is_some_and(|it| !shared.holds(it));
        if is_void && is_doomed {
            return;
        }
        is_doomed = is_void;
        let (token, session) = pass.map_or((None, None), |it| (it.token, it.session));
        tokio::select! {
            () = sleep(LAST_WORDS), if is_void => {}
            _ = shared.control.world_after(revision), if !is_void && token.is_some() => {}
            () = shared.sessions.ended(session.as_deref()), if !is_void => {}
            _ = passes.changed() => {}
        }
    }
}

/// An upload that stalls would hold its memory, or its disk, for ever.
pub(super) async fn limit_pauses(request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    request.map(|body| {
        Body::from_stream(stream::try_unfold(body.into_data_stream(), |mut parts| async {
            let next = timeout(LONGEST_PAUSE, parts.next()).await?;
            io::Result::Ok(next.transpose().map_err(io::Error::other)?.map(|it| (it, parts)))
        }))
    })
}
