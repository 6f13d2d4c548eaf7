//! A connection that something other than its ends can break.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Fails from the moment that a future ends, whoever has been handed the connection by then.
pub(crate) struct Severable<S> {
    stream: S,
    until: Option<BoxFuture<'static, ()>>,
}

impl<S: Unpin> Severable<S> {
    pub(crate) fn new(stream: S, until: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { stream, until: Some(until.boxed()) }
    }

    fn intact(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut S>> {
        self.until.take_if(|it| it.poll_unpin(cx).is_ready());
        match self.until {
            Some(_) => Ok(Pin::new(&mut self.stream)),
            None => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Severable<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.intact(cx)?.poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Severable<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.intact(cx)?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.intact(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.intact(cx)?.poll_shutdown(cx)
    }
}
