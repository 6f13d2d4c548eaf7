//! Pulling an image beside skopeo and umoci, and starting from a large one beside a small one.

use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::host::output_of;
use crate::isolation::unless_interrupted;
use crate::pods::Pods;
use crate::report::{self, Pair, Row, Target};
use crate::setup::{Setup, after_clean_up};
use crate::turns::take_turns;
use crate::workload::until;

const REGISTRY: &str = "127.0.0.1:5000";
const SMALL: &str = "127.0.0.1:5000/usr:200";
const LARGE: &str = "127.0.0.1:5000/usr:2000";

/// Pushes one gzip layer of the first `$1` MB of `/usr`, so that the files are real ones.
const MAKE_IMAGE: &str = r#"
    find /usr -type f -printf '%s %p\n' | sort -k 2 |
        awk -v left="$1"e6 'left > 0 { left -= $1; sub(/^[0-9]+ \//, ""); print } END { exit left > 0 }' > list ||
        { echo "/usr has less than $1 MB" >&2; exit 1; }
    tar --create --file layer.tar --directory / --verbatim-files-from --files-from list
    umoci init --layout made; umoci new --image made:it; umoci raw add-layer --image made:it layer.tar
    skopeo copy -q --insecure-policy --dest-tls-verify=false oci:made:it "docker://$2"
    rm -r made layer.tar"#;
const PEER_PULL: &str = r#"
    skopeo copy -q --insecure-policy --src-tls-verify=false "docker://$1" oci:pulled:it
    umoci unpack --image pulled:it bundle"#;

async fn shell(folder: &Path, script: &str, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new("sh");
    output_of(command.args(["-ec", script, "sh"]).args(arguments).current_dir(folder))
        .await
        .map(drop)
}

pub(crate) async fn run(setup: &Setup) -> Result<ExitCode> {
    let compare = async |program: PathBuf, state: PathBuf| {
        let config =
            "{version: 0.1, storage: {filesystem: {rootdirectory: registry}}, http: {addr: '@'}}";
        std::fs::write(state.join("registry.yaml"), config.replace('@', REGISTRY))?;
        let mut registry = Command::new("docker-registry");
        registry.args(["serve", "registry.yaml"]).current_dir(&state).kill_on_drop(true);
        let _registry = registry.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        until("the registry", async || Ok(TcpStream::connect(REGISTRY).await.is_ok())).await?;
        shell(&state, MAKE_IMAGE, &["200", SMALL]).await?;
        shell(&state, MAKE_IMAGE, &["2000", LARGE]).await?;

        let large = Pods::start(&program, &state.join("large")).await?;
        let beside_small = async {
            let small = Pods::start(&program, &state.join("small")).await?;
            let tables = unless_interrupted(measure(&large, &small, &state, setup.rounds)).await;
            after_clean_up(tables, small.stop().await)
        };
        after_clean_up(beside_small.await, large.stop().await)
    };
    setup.run(compare).await
}

/// Neither side pays for writing out what the other left.
async fn timed(state: &Path, work: impl Future<Output = Result<()>>) -> Result<Duration> {
    shell(state, "rm -rf pulled bundle; sync", &[]).await?;
    let start = Instant::now();
    work.await.map(|()| start.elapsed())
}

async fn measure(large: &Pods, small: &Pods, state: &Path, rounds: u32) -> Result<String> {
    let mut samples = Pair::<Vec<f64>>::default();
    samples.push(large.peak_of_pull(LARGE).await?, small.peak_of_pull(SMALL).await?);
    let measure = "the daemon's peak memory after one pull".to_owned();
    let memory =
        Row { measure, unit: " MiB", decimals: 1, samples, target: Target::RatioAtMost(1.2) };
    let start = take_turns(
        "apply to healthy, from the cache",
        Target::RatioAtMost(1.2),
        rounds,
        async |it| large.time_start_from(it, LARGE).await,
        async |it| small.time_start_from(it, SMALL).await,
    )
    .await?;
    let pull = take_turns(
        "pull and unpack 200 MB",
        Target::RatioAtMost(1.0),
        rounds,
        async |_| {
            small.client.remove_image(SMALL).await?;
            timed(state, async { Ok(small.client.pull_image(SMALL, |_, _| {}).await.map(drop)?) })
                .await
        },
        async |_| timed(state, shell(state, PEER_PULL, &[SMALL])).await,
    )
    .await?;
    let tables = [
        report::table(["Pods", "skopeo and umoci"], &[pull]),
        report::table(["2 GB", "200 MB"], &[start, memory]),
    ];
    Ok(tables.join("\n"))
}
