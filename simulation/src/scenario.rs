//! One run: a cluster is set up, suffers requests and faults, and is then left in peace.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use pritunl_control::{Control, MemoryStore};
use pritunl_node::End;
use tokio::time::sleep;

use crate::convergence;
use crate::daemon::{Life, sealing_key};
use crate::fate::{Fate, lock};
use crate::host::Host;
use crate::line::Weather;
use crate::referee::Referee;
use crate::requests::{self, ORGANIZATIONS};

const NODES: [&str; 3] = ["a", "b", "c"];
const TURNS: u32 = 50;
/// Beyond every time limit of a rollout or a run, and the error of any clock.
const PEACE: Duration = Duration::from_mins(30);
const BETWEEN_LOOKS: Duration = Duration::from_secs(7);

struct Cluster {
    fate: Arc<Fate>,
    store: Arc<MemoryStore>,
    daemons: Vec<Arc<Life>>,
}

pub(crate) async fn play(fate: &Arc<Fate>, folder: &Path) {
    let store = Arc::new(MemoryStore::default());
    let referee = Referee::start(&store, fate).await;
    let start = |name: &&'static str| {
        let (fate, referee, (network, state)) =
            (Arc::clone(fate), Arc::clone(&referee), Default::default());
        Life::begin(
            &Arc::new(Host { name, fate, referee, folder: folder.join(name), network, state }),
            &store,
        )
    };
    let daemons = NODES[..fate.roll(1..4) as usize].iter().map(start).collect();
    let mut cluster = Cluster { fate: Arc::clone(fate), store, daemons };
    sleep(Duration::from_secs(2)).await;
    for organization in ORGANIZATIONS {
        requests::install(fate, &cluster.operator().await, organization).await;
    }
    for _ in 0..TURNS {
        cluster.take_turn().await;
        fate.delay(0..*fate.pick(&[30, 500, 3000, 15_000])).await;
    }

    fate.tell(format_args!("peace"));
    cluster.daemons.iter().for_each(|it| heal(&it.host));
    cluster.daemons.iter().filter(|it| it.is_doomed()).for_each(|it| it.doom(0));
    let end = fate.age() + PEACE;
    loop {
        (0..cluster.daemons.len()).for_each(|index| cluster.revive(index));
        sleep(BETWEEN_LOOKS).await;
        let hosts = Vec::from_iter(cluster.daemons.iter().map(|it| &*it.host));
        let Err(why) = convergence::check(&referee, &hosts) else { break };
        assert!(fate.age() < end, "it never settled: {why}");
    }
    // Daemons and hosts refer to each other.
    cluster.daemons.iter().for_each(|it| drop(lock(&it.control).take()));
}

fn heal(host: &Host) {
    let mut state = lock(&host.state);
    (state.weather, state.clock_error, state.is_ailing) = Default::default();
}

impl Cluster {
    /// One whose requests are never lost.
    async fn operator(&self) -> Control {
        let control = Control::builder(Arc::clone(&self.store) as _, sealing_key());
        let control = control.clock(Arc::clone(&self.daemons[0].host) as _);
        control.seed(self.fate.roll(0..u32::MAX).into()).open().await.unwrap()
    }

    fn revive(&mut self, index: usize) {
        if self.daemons[index].is_dead() {
            self.daemons[index] = Life::begin(&self.daemons[index].host, &self.store);
        }
    }

    async fn take_turn(&mut self) {
        let fate = Arc::clone(&self.fate);
        let index = *fate.pick(&Vec::from_iter(0..self.daemons.len()));
        if fate.percent(60) {
            self.revive(index);
        }
        let daemon = Arc::clone(&self.daemons[index]);
        let host = &daemon.host;
        let fault = match fate.roll(0..100) {
            0..50 => return self.ask(daemon),
            50..58 => {
                daemon.doom(fate.roll(0..*fate.pick(&[4, 40])));
                "its daemon is doomed".to_owned()
            }
            58..72 => {
                let weather =
                    *fate.pick(&[Weather::Slow, Weather::Lossy, Weather::Lossy, Weather::Cut]);
                lock(&host.state).weather = weather;
                format!("its line is {weather:?}")
            }
            72..76 => {
                let error = SignedDuration::from_secs(i64::from(fate.roll(0..600)) - 300);
                lock(&host.state).clock_error = error;
                format!("its clock is off by {error:?}")
            }
            76..80 => {
                let guests = host.running().into_iter().filter(|_| fate.percent(40));
                guests.for_each(|it| drop(it.end(End::Died("it panicked".to_owned()))));
                "some guests panic".to_owned()
            }
            80..85 => return self.cut_power(&daemon).await,
            85..87 => {
                lock(&host.state).is_ailing = true;
                "it is ailing".to_owned()
            }
            _ => {
                heal(host);
                "it is healed".to_owned()
            }
        };
        fate.tell(format_args!("{}: {fault}", host.name));
    }

    /// It does not wait, so several nodes plan at once.
    fn ask(&self, daemon: Arc<Life>) {
        let Some(control) = lock(&daemon.control).clone() else { return };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = daemon.death() => {}
                () = requests::make_one(&daemon.host.fate, &control, &NODES) => {}
            }
        });
    }

    async fn cut_power(&self, daemon: &Life) {
        let (fate, host) = (&self.fate, &daemon.host);
        fate.tell(format_args!("{}: its power is cut", host.name));
        daemon.doom(0);
        host.running().iter().for_each(|it| drop(it.end(End::Died("no power".to_owned()))));
        // An operator may remove a node only while sure that it is off.
        if fate.percent(30) {
            sleep(Duration::from_secs(40)).await;
            let result = self.operator().await.remove_node(host.name).await.is_ok();
            fate.tell(format_args!("{}: it is removed: {result}", host.name));
        }
    }
}
