//! The web console, in a real browser, over real guests.

use crate::browser::Browser;
use crate::builds::image_unit;
use crate::images::busybox_root;
use crate::lab::{Lab, http};

fn logged_in(lab: &Lab, path: &str) -> Browser {
    let printed = lab.pods(&format!("up {path} --detach")).ok();
    let browser = Browser::start();
    browser.open(printed.split("The console is at ").nth(1).unwrap());
    browser.see("h1", "Pods");
    browser
}

#[test]
fn an_operator_watches_a_pod_and_looks_into_a_guest() {
    let Some(lab) = Lab::as_root() else { return };
    lab.copy_example("web");
    let browser = logged_in(&lab, "web");
    browser.see("tr", "2 of 2 healthy");
    lab.pods("scale web 3").ok();
    browser.see("tr", "3 of 3 healthy");

    browser.press("web");
    browser.press("The same in words");
    browser.see("li", "balancer may reach web: tcp 8080");
    browser.see("li", "balancer refers to web: healthy_private_ips");
    browser.inspect("pod");
    browser.press("balancer");
    assert!(browser.see("figure.succeeded", "phase=reload").contains(" ms"));
    browser.inspect("unit");

    browser.press("balancer/0");
    browser.see(".chart b", "% of a core");
    assert_ne!(browser.see(".chart b", "MiB"), "0 MiB");
    browser.inspect("deployment");
    browser.press("Terminal");
    browser.see("[role=status]", "Connected");
    browser.keys("printf '\\e[31m%s\\e[0m é\\n' $((6 * 7)); stty size > /size; pci get +/instance/self/name\n");
    browser.see(".terminal", "42 é");
    browser.see(".terminal", "\nbalancer");
    assert_ne!(lab.sh("balancer", "cat /size"), "0 0");
    browser.inspect("terminal");
    browser.keys("busybox vi /note\n");
    browser.see(".terminal", "- /note");
    browser.keys("ione\ntwo\u{e013}\u{e003}\u{e003}\u{e003}a"); // the up arrow, and backspaces
    let screen = browser.see(".terminal", "\na ");
    assert!(screen.contains("\ntwo ") && !screen.contains("42 é"), "{screen}");
    browser.keys("\u{e00c}"); // escape
    browser.see(".terminal", "\n- /note");
    browser.keys(":wq\n");
    browser.see(".terminal", "42 é");
    assert_eq!(lab.sh("balancer", "cat /note"), "a\ntwo");
    browser.keys("exit 3\n");
    browser.see("[role=status]", "status 3");

    browser.press("Logs");
    lab.pods("scale web 4 --wait").ok();
    browser.see(".log", &lab.address("web/3"));
    browser.inspect("logs");
    browser.press("Nodes");
    browser.see("tr", "sandbox");
    browser.inspect("nodes");

    let background = || browser.value("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.emulate(380, "dark");
    assert_ne!(background(), light);
    for page in [
        "pods",
        "pods/web",
        "units/web:web",
        "units/web:web/edit",
        "units/web:web/history",
        "audit",
    ] {
        browser.go(page);
        browser.inspect(&format!("narrow-{}", page.replace(['/', ':'], "-")));
    }
}

#[test]
fn an_operator_edits_rolls_out_and_handles_deployments() {
    let Some(lab) = Lab::as_root() else { return };
    lab.pods("new demo --port 30500").ok();
    let browser = logged_in(&lab, "demo");
    browser.go("units/demo:demo/edit");
    browser.replace("textarea", "count", "cuont");
    browser.replace("textarea", "Hello from", "Hello there,");
    assert_eq!(browser.see(".code mark", "cuont"), "cuont");
    browser.see(".problems", "did you mean `count`?");
    browser.inspect("editor");
    browser.replace("textarea", "cuont", "count");
    browser.see(".plan", "commit");
    browser.press("Apply");
    browser.see("figure.succeeded", "Hello there,");
    lab.status_when(|it| !it.units[0].rollout.as_ref().unwrap().state.is_active());
    assert!(http("127.0.0.1:30500", "GET", "").contains("Hello there,"));

    browser.press("History");
    browser.see(".diff .removed", "Hello from");
    browser.see(".diff .added", "Hello there,");
    browser.inspect("history");
    for (verb, planned) in
        [("Deploy", "create deployment"), ("Migrate", "migrate"), ("Roll out", "rollout")]
    {
        browser.go("units/demo:demo/history");
        browser.press(if verb == "Roll out" {
            "Actions for commit 2"
        } else {
            "Actions for commit 1"
        });
        browser.until(
            "(verb) => [...document.querySelectorAll('details[open] button')]
                .some((it) => it.textContent === verb && (it.focus(), true))",
            &[verb],
        );
        browser.keys("\n");
        browser.see("dialog", planned);
        browser.inspect("dialog");
        browser.confirm(verb, planned);
        lab.pods("scale demo 1 --wait").ok();
    }
    let unit = lab.status_when(|_| true).units.remove(0);
    assert_eq!(
        Vec::from_iter(unit.deployments.iter().map(|it| it.commit == unit.commit)),
        [true, false]
    );

    let id = lab.deployment("demo/0").id;
    browser.go(&format!("deployments/{id}"));
    browser.press("Test");
    browser.see("#notices", "1 passed, 0 failed");
    browser.press("Tag");
    browser.replace("dialog input", "", "blue");
    browser.confirm("Tag", "blue");
    assert_eq!(lab.deployment("demo/0").tags, ["blue"]);
    lab.sh("demo/0", "touch /run/this-boot");
    for (verb, shown) in [("Archive", "archived"), ("Restore", "healthy")] {
        browser.press(verb);
        browser.confirm(verb, &verb.to_lowercase());
        browser.see("h1", shown);
    }
    lab.sh("demo/0", "test ! -e /run/this-boot && touch /run/this-boot");
    browser.press("Reboot");
    browser.confirm("Reboot", "reboot");
    lab.pods("scale demo 1 --wait").ok();
    lab.sh("demo/0", "test ! -e /run/this-boot");

    // Neither of two editors overwrites the other unseen.
    browser.go("units/demo:demo/edit");
    browser.see("aside", "None.");
    lab.edit("demo/demo.md", "Hello from", "Hello again,");
    lab.pods("apply demo").ok();
    browser.replace("textarea", "there,", "you,");
    browser.see("aside", "Someone else has changed this unit");
    browser.press("Take theirs");
    browser.see(".code", "Hello again,");

    browser.press("Audit");
    assert!(browser.see("tr", "/archive").contains("in the console"));
}

#[test]
fn an_appliance_a_build_and_a_job_are_started_from_their_pages() {
    let Some(lab) = Lab::as_root() else { return };
    lab.copy_example("appliance");
    lab.write(
        "pod/check.md",
        "```yaml\nname: check\nkind: job\n```\n```shell\necho all is well\n```",
    );
    let browser = logged_in(&lab, "pod");
    lab.pods(&format!("image import tiny {}", busybox_root(&lab, "tiny"))).ok();
    image_unit(&lab, "pod/base", "tiny", "", "echo > /built");
    browser.see("tr", "check");
    browser.value("document.querySelector('tbody a').focus()");
    lab.pods("apply pod").ok();
    browser.see("tr", "base");
    assert_eq!(
        browser.value("document.activeElement.textContent"),
        "check",
        "a new row took the focus"
    );
    browser.press("check");
    browser.press("Run");
    browser.confirm("Run", "run");
    browser.see("tr", "succeeded");
    browser.press("Output");
    browser.see("tr", "all is well");
    browser.go("units/pod:base");
    browser.press("Build");
    browser.confirm("Build", "create");
    browser.see("h1", "1 built");

    lab.pods("template add appliance").ok();
    browser.press("Appliances");
    browser.see(".card", "count their visitors");
    browser.press("Deploy");
    browser.replace("[name=backend_count]", "", "12");
    browser.see("#problem-backend_count", "9");
    browser.replace("[name=greeting]", "", "Ahoy");
    browser.replace("[name=backend_count]", "", "1");
    browser.see(".plan", "backend/0");
    browser.inspect("form");
    browser.press("Deploy");
    browser.see(".usage", "ready");
    browser.see(".usage", "1 backends take turns");
    browser.inspect("appliance");
    lab.pods("scale backend 1 --wait").ok();
    assert!(http("127.0.0.1:30081", "GET", "").contains("Ahoy"));
    browser.press("Parameters");
    browser.until("() => document.querySelector('[name=data_size]')?.disabled", &[]);
    browser.press("Disks");
    browser.see("tr", "backend/0");

    browser.press("Pods");
    browser.press("New pod");
    browser.see(".plan", "create");
    browser.press("Apply");
    browser.see("tr", "1 of 1 healthy");
    assert!(lab.pods("logs demo:web").ok().contains("Hello from 10."));
}

#[test]
fn what_users_write_stays_text_and_a_link_logs_in_once() {
    let Some(lab) = Lab::as_root() else { return };
    let markup = "<img src=x onerror=document.title=1>";
    let text = format!(
        "# {markup}\n\n<script>document.title = 1</script>\n\n[a link](javascript:alert(1)) \
         ![a picture](http://127.0.0.1:9/a.png)\n\n```shell\necho '{markup}' done\n```"
    );
    lab.unit("pod/app", "", &text);
    let browser = logged_in(&lab, "pod");
    let foreign = "document.querySelectorAll('main img, main script, main [onerror], [href^=javascript]').length";
    browser.press("app");
    browser.see("article h3", markup);
    browser.see("figure .output", markup);
    browser.see("article", "<script>");
    assert_eq!(browser.value(foreign), 0);
    browser.press("app/0");
    browser.press("Logs");
    browser.see(".log", markup);
    assert_eq!(browser.value(foreign), 0);
    browser.go(&format!(
        "units/{}",
        markup.replace(' ', "%20").replace('<', "%3C").replace('>', "%3E")
    ));
    browser.see("[role=alert]", markup);
    assert_eq!(
        browser.value(
            "(() => { try { document.body.innerHTML = '<b>' } catch { return 'refused' } })()"
        ),
        "refused"
    );
    assert!(browser.take_faults()[0]["message"].to_string().contains("TrustedHTML"));

    let link = lab.pods("console").ok();
    browser.open(&link);
    browser.see("h1", "Pods");
    browser.press("Log out");
    browser.see("h1", "Log in");
    browser.open(&link);
    browser.see("[role=alert]", "has been used");
    browser.inspect("login");
    browser.replace("[name=token]", "", &lab.pods("token create reader --read-only").ok());
    browser.press("app");
    browser.see("header", "read-only");
    assert!(!browser.see("main", "app/0").contains("Reboot"));
    lab.pods("token revoke reader").ok();
    browser.see("h1", "Log in");
}
