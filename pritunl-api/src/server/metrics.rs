//! What Prometheus scrapes. All but the count of requests is read at that moment.

use std::sync::atomic::AtomicU64;
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pritunl_control::{Deployment, World};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::openapi::Operation;
use super::reply::{Refusal, blocking};
use super::signature::Output;
use super::{Context, Shared};

const MEDIA: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Every value is a name or a word of the API's own, so none needs escaping.
type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

pub(super) struct Requests {
    counts: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
}

impl Default for Requests {
    fn default() -> Self {
        let seconds = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.001, 4.0, 8))) as fn() -> _,
        );
        Self { counts: Family::default(), seconds }
    }
}

pub(super) async fn count(shared: Context, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str);
    let (mut labels, start) = (vec![("route", route.to_owned())], Instant::now());
    let response = next.run(request).await;
    shared.requests.seconds.get_or_create(&labels).observe(start.elapsed().as_secs_f64());
    labels.push(("status", response.status().as_str().to_owned()));
    shared.requests.counts.get_or_create(&labels).inc();
    response
}

pub(super) struct Metrics(String);

impl IntoResponse for Metrics {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, MEDIA)], self.0).into_response()
    }
}

impl Output for Metrics {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply_with::<String>("application/openmetrics-text", "Done");
    }
}

pub(super) async fn scrape(shared: Context) -> Result<Metrics, Refusal> {
    let (world, mut registry) = (shared.control.world(), Registry::with_prefix("pods"));
    let Requests { counts, seconds } = &shared.requests;
    registry.register("api_requests", "Requests to this node", counts.clone());
    registry.register("api_request_seconds", "The time until a reply begins", seconds.clone());
    guests(&shared, &world, &mut registry).await;
    let encode = move || {
        units(&world, &mut registry);
        nodes(&world, &mut registry);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| Metrics(text))
    };
    blocking(encode).await?.map_err(Refusal::internal)
}

fn gauges(registry: &mut Registry, name: &str, help: &str) -> impl Fn(&Labels, f64) + use<> {
    let family = Gauges::default();
    registry.register(name, help, family.clone());
    move |labels, value| _ = family.get_or_create(labels).set(value)
}

fn with(labels: &Labels, key: &'static str, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(key, value.to_string())]).collect()
}

fn of_unit(world: &World, unit: pritunl_control::Id) -> Labels {
    let found = world.pod_of(unit).zip(world.unit(unit));
    let names = found.into_iter().flat_map(|(pod, unit)| {
        [("organization", &pod.organization), ("pod", &pod.name), ("unit", &unit.name)]
    });
    names.map(|(key, name)| (key, name.clone())).collect()
}

fn units(world: &World, registry: &mut Registry) {
    let wanted = gauges(registry, "unit_wanted_deployments", "A unit's count");
    let present = gauges(registry, "unit_deployments", "A unit's deployments, by health");
    let rolling = gauges(registry, "unit_rollout", "1, with the state of a unit's last rollout");
    let succeeded =
        gauges(registry, "job_succeeded", "1 if its last run succeeded, and 0 if that failed");
    let finished = gauges(registry, "job_finished_timestamp_seconds", "When that was");
    let troubles =
        gauges(registry, "troubles", "Domains and certificates that are not as declared");
    for organization in world.organizations() {
        troubles(
            &vec![("organization", organization.to_owned())],
            world.troubles(organization).len() as f64,
        );
        for unit in world.pods_of(organization).flat_map(|it| world.units_of(it.id)) {
            let (labels, tally) = (of_unit(world, unit.id), world.tally(unit.id));
            if let Some(timetable) = world.timetable(unit.id) {
                timetable.last.inspect(|(is_success, time)| {
                    succeeded(&labels, (*is_success).into());
                    finished(&labels, time.as_second() as f64);
                });
                continue;
            }
            wanted(&labels, unit.count.into());
            let known = [
                ("healthy", tally.healthy),
                ("unhealthy", tally.unhealthy),
                ("archived", tally.archived),
            ];
            let unknown = tally.total.saturating_sub(known.iter().map(|it| it.1).sum());
            for (health, count) in known.into_iter().chain([("unknown", unknown)]) {
                present(&with(&labels, "health", health), count.into());
            }
            if let Some(rollout) = &unit.rollout {
                rolling(
                    &with(&labels, "state", format!("{:?}", rollout.state).to_lowercase()),
                    1.0,
                );
            }
        }
    }
}

fn nodes(world: &World, registry: &mut Registry) {
    gauges(registry, "store_revision", "The newest revision that this node has")(
        &Vec::new(),
        world.revision() as f64,
    );
    let state = gauges(registry, "node_state", "1, with a node's state");
    let promised = gauges(registry, "node_promised_memory_bytes", "What its deployments ask for");
    let memory = gauges(registry, "node_memory_bytes", "What it has for them");
    for node in world.nodes().map(|it| super::nodes::describe(world, it)) {
        let labels = vec![("node", node.name)];
        state(&with(&labels, "state", node.state), 1.0);
        promised(&labels, (node.memory.used << 20) as f64);
        memory(&labels, (node.memory.total << 20) as f64);
    }
}

async fn guests(shared: &Shared, world: &World, registry: &mut Registry) {
    let time = Family::<Labels, Counter<f64, AtomicU64>>::default();
    registry.register(
        "deployment_cpu_seconds",
        "The processor time of a guest on this node",
        time.clone(),
    );
    let memory = gauges(registry, "deployment_memory_bytes", "Its resident memory");
    let own: Vec<&Deployment> =
        world.deployments().filter(|it| shared.is_here(world, it.node)).collect();
    for deployment in own {
        if let Ok(used) = shared.guests.consumption(deployment.id).await {
            let labels = with(&of_unit(world, deployment.unit), "deployment", deployment.id);
            time.get_or_create(&labels).inc_by(used.cpu_milliseconds as f64 / 1e3);
            memory(&labels, used.memory_bytes as f64);
        }
    }
}

#[cfg(not(feature = "tls"))]
impl Shared {
    fn is_here(&self, _: &World, _: pritunl_control::Id) -> bool {
        true
    }
}
