//! What the vCPU threads are asked to do, and how the guest ended.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::kick::Target;
use crate::{Exit, lock};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Order {
    #[default]
    Pause,
    Run,
    /// Final.
    Stop,
}

#[derive(Default)]
struct State {
    order: Order,
    exit: Option<Exit>,
    /// The threads that may be running the guest or serving one of its exits.
    running: Vec<Target>,
}

#[derive(Default)]
pub(crate) struct Control {
    state: Mutex<State>,
    changed: Condvar,
}

impl Control {
    /// Gives the vCPUs an order, without waiting for them to follow it.
    pub(crate) fn order(&self, order: Order) {
        let mut state = lock(&self.state);
        if state.order == Order::Stop {
            return;
        }
        state.order = order;
        if order != Order::Run {
            state.running.iter().for_each(Target::kick);
        }
        self.changed.notify_all();
    }

    /// Stops the guest. The first reason given is the one that is kept.
    pub(crate) fn end(&self, exit: Exit) {
        lock(&self.state).exit.get_or_insert(exit);
        self.order(Order::Stop);
    }

    pub(crate) fn wait_until_still(&self) {
        drop(self.wait_while(|state| !state.running.is_empty()));
    }

    pub(crate) fn wait_for_exit(&self, timeout: Duration) -> Option<Exit> {
        let state = lock(&self.state);
        let waited = self.changed.wait_timeout_while(state, timeout, |s| s.exit.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.exit
    }

    /// Waits out a pause. `None` tells the calling vCPU thread to end.
    pub(crate) fn take_turn(&self) -> Option<Turn<'_>> {
        let target = Target::this_thread();
        let mut state = self.wait_while(|state| state.order == Order::Pause);
        (state.order == Order::Run).then(|| {
            state.running.push(target);
            Turn(self)
        })
    }

    fn wait_while(&self, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_while(lock(&self.state), condition);
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

/// A vCPU thread's leave to run the guest until it is kicked.
pub(crate) struct Turn<'a>(&'a Control);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let this = Target::this_thread();
        lock(&self.0.state).running.retain(|target| *target != this);
        self.0.changed.notify_all();
    }
}
