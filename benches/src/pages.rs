//! What a person waits for: a page among 10,000 deployments and among 1,000, and `pods check`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pritunl_api::{Client, Daemon, MemoryGuests, Server};
use pritunl_control::{
    Condition, Control, MemoryStore, NodeOffer, PodSource, Report, SealingKey, Stage,
};
use pritunl_spec::SourceFile;
use tokio::net::{TcpListener, UnixListener};
use tokio::process::Command;

use crate::browser::{Browser, request};
use crate::host::output_of;
use crate::planner::{NETWORK, wide_unit};
use crate::report::{self, Pair, Row, Target};
use crate::setup::Setup;

const ORGANIZATION: &str = "default";
/// Each measure, and its route. `LATE` is a cursor near the end.
const OF_THE_API: [(&str, &str); 5] = [
    ("50 pods", "organizations/default/pods?limit=50"),
    ("50 units", "organizations/default/units?limit=50"),
    ("a unit's first 50 deployments", "organizations/default/units/large/deployments?limit=50"),
    ("its last 50", "organizations/default/units/large/deployments?limit=50&cursor=LATE"),
    ("50 nodes", "nodes?limit=50"),
];
/// Each measure, its address, and the rows that it must show.
const OF_THE_CONSOLE: [(&str, &str, u64); 4] = [
    ("pods", "pods", 50),
    ("a pod", "pods/large", 1),
    ("a unit", "units/large", 50),
    ("nodes", "nodes", 50),
];

/// From a change of the address until the new page is laid out, by the browser's own clock.
const VISIT: &str = "(hash) => new Promise((resolve) => {
    const [main, start] = [document.querySelector('main'), performance.now()];
    const observer = new MutationObserver(() => {
        if (main.ariaBusy || !main.offsetHeight) return;
        observer.disconnect();
        resolve([performance.now() - start, main.querySelectorAll('tbody tr').length]);
    });
    observer.observe(main, { attributes: true });
    location.hash = hash;
})";

pub(crate) async fn run(setup: &Setup) -> Result<ExitCode> {
    let rounds = setup.rounds;
    let measure = async |pods: std::path::PathBuf, state: std::path::PathBuf| {
        let checking = check(&pods, &state, rounds).await?;
        let sites = [Site::fill(10_000).await?, Site::fill(1000).await?];
        let rows = tokio::task::spawn_blocking(move || browse(&sites, rounds)).await??;
        let pages = report::table(["10,000 deployments", "1,000"], &rows);
        Ok(format!("{pages}\n{}", report::table(["`pods check`", "`pods --version`"], &[checking])))
    };
    setup.run(measure).await
}

fn row(measure: String) -> Row {
    Row {
        measure,
        unit: " ms",
        decimals: 2,
        samples: Pair::default(),
        target: Target::RatioAtMost(2.0),
    }
}

async fn check(pods: &Path, state: &Path, rounds: u32) -> Result<Row> {
    let time = async |arguments: &[&str]| {
        let start = Instant::now();
        output_of(Command::new(pods).args(arguments).current_dir(state)).await?;
        anyhow::Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    time(&["new", "demo"]).await?;
    let mut row = row("the unit that `pods new` writes".to_owned());
    for _ in 0..10 * rounds {
        row.samples.push(time(&["check", "demo/demo.md"]).await?, time(&["--version"]).await?);
    }
    Ok(row)
}

/// The real server and control plane, with played nodes.
struct Site {
    origin: String,
    link: String,
    authorization: String,
    late: String,
}

impl Site {
    /// Half are one unit's, and the rest are in pods of five. There is a node for every twenty.
    async fn fill(deployments: u32) -> Result<Self> {
        let control = Control::builder(Arc::new(MemoryStore::default()), SealingKey::generate()?)
            .open()
            .await?;
        for number in 0..deployments / 20 {
            let mut offer = NodeOffer::new(format!("node{number}"), "local", "simulated");
            (offer.processors, offer.memory) = (64, 128 << 10);
            control.register_node(offer).await?;
        }
        let network = PodSource::new("network", vec![SourceFile::new("resources.yaml", NETWORK)]);
        let small = (0..deployments / 10).map(|it| wide_unit(&format!("small{it}"), 5));
        for pod in [network, wide_unit("large", deployments / 2)].into_iter().chain(small) {
            control.apply(ORGANIZATION, &pod).await?;
        }
        let world = control.world();
        let reports = Vec::from_iter(
            world.deployments().map(|it| Report::new(it, Stage::Running, Condition::Healthy)),
        );
        ensure!(reports.len() == deployments as usize, "only {} were placed", reports.len());
        control.report(&reports).await?;
        let large = world.select(ORGANIZATION, "large")?.deployments;

        let server =
            Server::new(control, Arc::new(MemoryGuests::default()), Daemon::new("simulated"))
                .with_console("");
        let (folder, listener) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0").await?);
        let (socket, origin) =
            (folder.path().join("api.sock"), format!("http://{}", listener.local_addr()?));
        tokio::spawn(server.clone().serve(UnixListener::bind(&socket)?));
        tokio::spawn(server.serve_loopback(listener)?);
        let client = Client::new(socket, ORGANIZATION);
        Ok(Self {
            link: client.login().await?.link(&origin, ORGANIZATION),
            authorization: format!(
                "Bearer {}",
                client.create_token("reader", None, true).await?.expose()
            ),
            late: large[large.len() - 51].sequence.to_string(),
            origin,
        })
    }

    fn time(&self, route: &str) -> Result<f64> {
        let url = format!("{}/v1/{}", self.origin, route.replace("LATE", &self.late));
        let start = Instant::now();
        let (_, text) = request("GET", &url, &[("Authorization", &self.authorization)], "");
        let (time, reply) =
            (start.elapsed(), serde_json::from_str::<serde_json::Map<_, _>>(&text)?);
        ensure!(reply.values().filter_map(|it| it.as_array()).any(|it| it.len() == 50), "{text}");
        Ok(time.as_secs_f64() * 1e3)
    }
}

fn browse(sites: &[Site; 2], rounds: u32) -> Result<Vec<Row>> {
    let mut api = OF_THE_API.map(|it| row(format!("API: {}", it.0)));
    for _ in 0..10 * rounds {
        for (row, (_, route)) in api.iter_mut().zip(OF_THE_API) {
            row.samples.push(sites[0].time(route)?, sites[1].time(route)?);
        }
    }
    let browsers = sites.each_ref().map(|site| {
        let browser = Browser::start();
        browser.open(&site.link);
        browser.see("h1", "Pods");
        browser
    });
    let mut console = OF_THE_CONSOLE.map(|it| row(format!("console: {}", it.0)));
    for _ in 0..rounds {
        for (row, (_, page, rows)) in console.iter_mut().zip(OF_THE_CONSOLE) {
            let [large, small] = browsers.each_ref().map(|browser| {
                let result = browser.until(VISIT, &[&format!("#/{ORGANIZATION}/{page}")]);
                result[0]
                    .as_f64()
                    .filter(|_| result[1] == rows)
                    .with_context(|| format!("{page}: {result}"))
            });
            row.samples.push(large?, small?);
        }
    }
    Ok(api.into_iter().chain(console).collect())
}
