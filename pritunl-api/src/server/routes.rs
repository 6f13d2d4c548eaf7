//! Every route of the API.

use super::table::Access::{AnyToken, Anyone, Change, Look, Node, Peek};
use super::table::Table;
use super::{
    appliances, audit, diff, disks, history, images, inquiries, listings, markdown, metrics, nodes,
    openapi, requests, route, runs, sessions, status, streams, tokens, web_sockets,
};

pub(super) fn table() -> Table {
    let mut table = Table::default();
    of_the_cluster(&mut table);
    table.prefix = route::ORGANIZATION;
    of_pods(&mut table);
    of_units(&mut table);
    of_deployments(&mut table);
    of_storage(&mut table);
    table
}

#[rustfmt::skip]
fn of_the_cluster(it: &mut Table) {
    it.add("GET /metrics", Look, metrics::scrape, "Measure the cluster and this node, for Prometheus");
    it.add("GET /v1/openapi.json", Anyone, openapi::serve, "Get this document");
    it.add("GET /v1/audit", Look, audit::list, "List this node's audit trail, newest first");
    it.add("GET /v1/caller", AnyToken, sessions::caller, "Say who is asking");
    it.add("POST /v1/logins", AnyToken, sessions::invite, "Make a code that logs in once, as the caller");
    it.add("POST /v1/session", Anyone, sessions::begin, "Trade a code or a token for a session");
    it.add("DELETE /v1/session", AnyToken, sessions::end, "End the caller's session");
    it.add("POST /v1/markdown", AnyToken, markdown::render, "Turn Markdown into a tree that is safe to show");
    it.add("GET /v1/organizations", AnyToken, listings::organizations, "List the organisations that the caller may see");
    it.add("GET /v1/daemon", AnyToken, status::daemon, "Describe this daemon");
    it.add("GET /v1/daemon/backup", Change, history::backup, "Get the whole control state");
    it.add("POST /v1/daemon/gc", Change, images::collect_garbage, "Delete the images that nothing holds");
    it.add("GET /v1/daemon/images/{digest}", Node, images::original, "Get the file that an image was made from");
    it.add("POST /v1/daemon/settle", Peek, requests::settle, "Wait up to 10 s for this node's reloads");
    it.add("POST /v1/daemon/shutdown", Change, requests::shut_down, "Stop this daemon and its guests");
    it.add("GET /v1/nodes", Look, nodes::list, "List nodes");
    it.add("DELETE /v1/nodes/{name}", Change, nodes::remove, "Forget a node that is gone for good");
    it.add("POST /v1/nodes/{name}/drain", Change, nodes::drain, "Move a node's deployments to others");
    it.add("POST /v1/nodes/{name}/resume", Change, nodes::resume, "Let a drained node take deployments");
    it.add("GET /v1/site", Peek, appliances::site, "Get the variables that every appliance gets");
    it.add("PATCH /v1/site", Change, appliances::set_site, "Change those variables");
    it.add("GET /v1/tokens", Look, tokens::list, "List tokens");
    it.add("POST /v1/tokens/{name}", Change, tokens::create, "Make a token");
    it.add("DELETE /v1/tokens/{name}", Change, tokens::revoke, "Revoke a token");
}

#[rustfmt::skip]
fn of_pods(it: &mut Table) {
    it.add("GET /status", Look, status::status, "Get every unit and deployment");
    it.add("GET /watch", Look, listings::watch, "Follow changes, as server-sent events");
    it.add("POST /settle", Look, requests::settle_organization, "Wait up to 10 s for its guests' reloads");
    it.add("GET /pods", Look, listings::pods, "List pods");
    it.add("GET /pods/{pod}", Look, listings::pod, "Get a pod and its revision");
    it.add("PUT /pods/{pod}", Change, requests::apply, "Make a pod match its files");
    it.add("DELETE /pods/{pod}", Change, requests::delete_pod, "Destroy a pod");
    it.add("GET /pods/{pod}/graph", Look, inquiries::graph, "Say which units refer to and may reach which");
    it.add("PUT /pods/{pod}/appliance", Change, appliances::install, "Deploy a template, or update its pod");
    it.add("POST /pods/{pod}/patch", Change, appliances::patch, "Move an appliance to its template's current revision");
    // Outputs hold what guests put there, secrets too.
    it.add("GET /pods/{pod}/outputs", Peek, appliances::outputs, "Get a pod's outputs and usage text");
    it.add("GET /templates", Look, appliances::templates, "List templates");
    it.add("GET /templates/{name}", Look, appliances::form, "Get a template's form");
    it.add("PUT /templates/{name}", Change, appliances::register, "Register a template's files");
    it.add("DELETE /templates/{name}", Change, appliances::remove_template, "Forget a template");
    it.add("PUT /secrets/{name}", Change, requests::set_secret, "Set a secret from a JSON object");
    it.add("PUT /certificates/{name}", Change, requests::set_certificate, "Set a certificate from PEM");
}

#[rustfmt::skip]
fn of_units(it: &mut Table) {
    it.add("GET /units", Look, listings::units, "List units, without their deployments");
    it.add("GET /units/{target}", Look, status::unit, "Get a unit, or it and one deployment");
    it.add("GET /units/{target}/deployments", Look, listings::deployments, "List a unit's deployments");
    it.add("GET /units/{target}/source", Look, history::source, "Get a unit's file as it was last applied");
    it.add("GET /units/{target}/commits", Look, history::commits, "List a unit's commits");
    it.add("GET /units/{target}/commits/{commit}", Look, history::commit, "Get a commit");
    it.add("GET /units/{target}/diff", Look, diff::diff, "Compare two commits");
    it.add("GET /units/{target}/events", Look, history::events, "List what has happened, and why");
    it.add("GET /units/{target}/explain", Look, inquiries::explain, "Say what a reference comes to, and why");
    it.add("GET /units/{target}/reach", Look, inquiries::reach, "Say which rule admits or drops traffic");
    it.add("GET /units/{target}/runs", Look, runs::list, "List a job's or a reactor's runs");
    it.add("POST /units/{target}/run", Change, requests::run, "Run a job now");
    it.add("PUT /units/{target}/count", Change, requests::scale, "Set how many deployments a unit keeps");
    it.add("PUT /units/{target}/tags", Change, requests::tag, "Replace deployments' tags");
    it.add("POST /units/{target}/deploy", Change, requests::deploy, "Make deployments outside the count");
    it.add("POST /units/{target}/build", Change, requests::build, "Build an image unit");
    it.add("POST /units/{target}/migrate", Change, requests::migrate, "Move deployments to a commit at once");
    it.add("POST /units/{target}/rollout", Change, requests::rollout, "Move a unit to a commit in batches");
    it.add("POST /units/{target}/rollback", Change, requests::rollback, "Move a unit back to its last commit");
    it.add("POST /units/{target}/reboot", Change, requests::reboot, "Stop deployments and boot them again");
    it.add("POST /units/{target}/retry", Change, requests::retry, "Run failed blocks again");
    it.add("POST /units/{target}/archive", Change, requests::archive, "Stop deployments and keep their roots");
    it.add("POST /units/{target}/restore", Change, requests::restore, "Boot archived deployments");
    it.add("POST /units/{target}/destroy", Change, requests::destroy, "Stop and erase deployments");
    it.add("POST /units/{target}/primary", Change, requests::set_primary, "Make a deployment its unit's primary");
}

#[rustfmt::skip]
fn of_deployments(it: &mut Table) {
    it.add("GET /deployments/{id}", Look, status::deployment, "Get a deployment");
    it.add("GET /deployments/{id}/logs", Look, streams::logs, "Read or follow logs");
    it.add("GET /deployments/{id}/blocks", Look, inquiries::blocks, "Say how each block last went");
    it.add("GET /deployments/{id}/consumption", Look, inquiries::consumption, "Measure processor time and memory");
    it.add("POST /deployments/{id}/test", Change, inquiries::test, "Run the `test` blocks");
    it.add("POST /deployments/{id}/exec", Change, streams::exec, "Run a command, with `Upgrade: pods-exec.1`");
    it.add("GET /deployments/{id}/terminal", Change, web_sockets::terminal, "Open a shell, over a WebSocket");
    it.add("POST /deployments/{id}/screen", Change, streams::screen, "Connect to the screen, with `Upgrade: rfb`");
    it.add("GET /deployments/{id}/screen", Change, web_sockets::screen, "Connect to the screen, over a WebSocket");
}

#[rustfmt::skip]
fn of_storage(it: &mut Table) {
    it.add("GET /disks", Look, disks::list, "List disks");
    it.add("DELETE /disks/{disk}", Change, disks::destroy, "Erase a disk and its snapshots");
    it.add("PUT /disks/{disk}/protection", Change, disks::protect, "Set whether destroying a disk is refused");
    it.add("GET /disks/{disk}/contents", Change, disks::export, "Export a disk");
    it.add("PUT /disks/{disk}/contents", Change, disks::import, "Replace a disk's contents with an export");
    it.add("GET /disks/{disk}/snapshots", Look, disks::snapshots, "List a disk's snapshots");
    it.add("PUT /disks/{disk}/snapshots/{name}", Change, disks::take_snapshot, "Take a snapshot");
    it.add("DELETE /disks/{disk}/snapshots/{name}", Change, disks::delete_snapshot, "Delete a snapshot");
    it.add("POST /disks/{disk}/snapshots/{name}/restore", Change, disks::restore_snapshot, "Go back to a snapshot");
    it.add("GET /images", Look, images::list, "List this node's images");
    it.add("PUT /images/{image}", Change, images::import, "Import an image");
    it.add("DELETE /images/{image}", Change, images::remove, "Forget an image");
    it.add("POST /images/{image}/pull", Change, images::pull, "Pull an image");
}
