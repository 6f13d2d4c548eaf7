//! A device's thread.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use vmm_sys_util::eventfd::EventFd;

use super::engine::{Engine, Order};
use crate::control::Control;
use crate::{Crash, Exit, THREAD_STACK, event};

/// How long a device's server may take to come to rest before it is cut off.
const SERVER_PATIENCE: Duration = Duration::from_secs(30);

/// The second part is dropped once the order has been carried out.
type Message = (Order, Option<SyncSender<()>>);

pub(super) struct Worker {
    /// The thread ends when this is dropped.
    orders: Option<Sender<Message>>,
    bell: EventFd,
    server: Option<UnixStream>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub(super) fn start(
        mut engine: Engine,
        server: Option<UnixStream>,
        control: Arc<Control>,
    ) -> io::Result<Self> {
        let (orders, inbox) = mpsc::channel();
        let bell = event()?;
        engine.link.poller.wake_on(&bell)?;
        let thread = thread::Builder::new().name("device".into()).stack_size(THREAD_STACK);
        let thread = thread.spawn(move || {
            // An embedder's backend may panic.
            if catch_unwind(AssertUnwindSafe(|| run(&mut engine, &inbox))).is_err() || engine.lost {
                control.end(Exit::Crash(Crash::Backend));
            }
        })?;
        Ok(Self { orders: Some(orders), bell, server, thread: Some(thread) })
    }

    pub(super) fn order(&self, order: Order) {
        self.send((order, None));
    }

    pub(super) fn order_and_wait(&self, order: Order) {
        let (receipt, done) = mpsc::sync_channel(0);
        self.send((order, Some(receipt)));
        while done.recv_timeout(SERVER_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            self.cut_off_server();
        }
    }

    fn send(&self, message: Message) {
        // A thread that has ended has ended the guest too.
        let _ = self.orders.as_ref().map(|orders| orders.send(message));
        let _ = self.bell.write(1);
    }

    fn cut_off_server(&self) {
        let _ = self.server.as_ref().map(|server| server.shutdown(Shutdown::Both));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.orders = None;
        self.cut_off_server();
        let _ = self.bell.write(1);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(engine: &mut Engine, inbox: &Receiver<Message>) {
    while !engine.lost {
        engine.wait(engine.patience());
        loop {
            match inbox.try_recv() {
                Ok((order, _receipt)) => engine.obey(order),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return engine.obey(Order::Reset),
            }
        }
        engine.serve();
    }
}
