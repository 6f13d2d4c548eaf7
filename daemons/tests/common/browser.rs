//! Headless Chromium, by WebDriver, worked with the keyboard alone.
//!
//! With `PODS_TEST_SCREENSHOTS` set to a folder, the tests leave pictures there.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

const ENTER: &str = "\u{e007}";

/// Answers once `found` gives something, which it asks at each change of the page.
const WAIT: &str = "
    const done = arguments[arguments.length - 1];
    const look = () => {
        const it = !document.querySelector('main[aria-busy]') && found(...arguments);
        if (it) { observer.disconnect(); done(it); }
    };
    const observer = new MutationObserver(look);
    observer.observe(document, { subtree: true, childList: true, characterData: true, attributes: true });
    look();";

pub(crate) struct Browser {
    session: String,
    driver: Child,
    _folder: tempfile::TempDir,
}

/// The status and the body of the reply.
pub(crate) fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String) {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let start = ureq::http::Request::builder().method(method).uri(url);
    let whole = headers.iter().fold(start, |it, (name, value)| it.header(*name, *value));
    let mut reply = agent.new_agent().run(whole.body(body).unwrap()).unwrap();
    (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
}

impl Browser {
    /// The caller must be root, in a network with no way out.
    pub(crate) fn start() -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new("chromedriver"));
        command.arg("--port=0").env("HOME", folder.path()).env("TMPDIR", folder.path());
        let mut driver = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let line =
            lines.map(Result::unwrap).find(|it| it.contains("successfully on port")).unwrap();
        let port = line.rsplit(' ').next().unwrap().trim_end_matches('.');
        let mut browser =
            Self { session: format!("http://127.0.0.1:{port}/session"), driver, _folder: folder };
        let flags = [
            "headless",
            "no-sandbox",
            "disable-dev-shm-usage",
            "disable-background-networking",
            "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 198.19.255.*",
        ];
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
            "timeouts": {"script": 180_000},
        });
        let made = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", made["sessionId"].as_str().unwrap());
        browser.emulate(1200, "light");
        browser
    }

    fn try_post(&self, path: &str, body: &Value) -> Result<Value, String> {
        let (status, text) =
            request("POST", &format!("{}{path}", self.session), &[], &body.to_string());
        let value = serde_json::from_str::<Value>(&text).unwrap()["value"].take();
        if status == 200 { Ok(value) } else { Err(value["message"].to_string()) }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        match self.try_post(path, &body) {
            Ok(value) => value,
            Err(error) => {
                let text = json!({"script": "return document.body.innerText", "args": []});
                let page = self.try_post("/execute/sync", &text).unwrap_or_default();
                let errors = self.try_post("/se/log", &json!({"type": "browser"}));
                panic!("{error}\nfor {}\n{errors:?}\n{}", body["args"], page.as_str().unwrap_or(""))
            }
        }
    }

    fn command(&self, name: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": name, "params": parameters}));
    }

    pub(crate) fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.command("Emulation.setDeviceMetricsOverride", screen);
        let feature = json!({"name": "prefers-color-scheme", "value": scheme});
        self.command("Emulation.setEmulatedMedia", json!({"features": [feature]}));
    }

    pub(crate) fn open(&self, url: &str) {
        self.post("/url", json!({"url": url.trim()}));
    }

    /// Goes to a page of the organisation `default`.
    pub(crate) fn go(&self, route: &str) {
        let script = "const [hash, done] = arguments;
            if (location.hash === hash) return done();
            addEventListener('hashchange', () => done(), { once: true });
            location.hash = hash;";
        self.post(
            "/execute/async",
            json!({"script": script, "args": [format!("#/default/{route}")]}),
        );
    }

    /// Waits until a function of the arguments gives something.
    #[track_caller]
    pub(crate) fn until(&self, function: &str, arguments: &[&str]) -> Value {
        let script = format!("const found = {function};{WAIT}");
        self.post("/execute/async", json!({"script": script, "args": arguments}))
    }

    #[track_caller]
    pub(crate) fn value(&self, expression: &str) -> Value {
        self.until(&format!("() => [{expression}]"), &[])[0].take()
    }

    /// Waits for an element that shows this text, and returns all that it shows.
    #[track_caller]
    pub(crate) fn see(&self, selector: &str, text: &str) -> String {
        let find = "(selector, text) => [...document.querySelectorAll(selector)]
            .map((it) => it.innerText ?? it.textContent).find((it) => it.includes(text))";
        self.until(find, &[selector, text]).as_str().unwrap().to_owned()
    }

    /// Presses Enter on the button, link or disclosure with this name, in the dialog if there is one.
    #[track_caller]
    pub(crate) fn press(&self, name: &str) {
        let focus = "(name) => [...(document.querySelector('dialog') ?? document).querySelectorAll('button, a, summary')]
            .filter((it) => (it.ariaLabel ?? it.textContent) === name)
            .some((it) => (it.focus(), document.activeElement === it))";
        self.until(focus, &[name]);
        self.keys(ENTER);
    }

    /// Presses a button, sees the plan, and confirms it.
    #[track_caller]
    pub(crate) fn confirm(&self, verb: &str, planned: &str) {
        self.see("dialog", planned);
        self.press(verb);
        self.until("() => !document.querySelector('dialog')", &[]);
    }

    /// Types over the first `old` in a field, or over all of it if that is empty.
    #[track_caller]
    pub(crate) fn replace(&self, selector: &str, old: &str, new: &str) {
        let select = "(selector, old) => {
            const field = document.querySelector(selector);
            const at = field?.value.indexOf(old);
            if (!(at >= 0)) return false;
            field.focus();
            old ? field.setSelectionRange(at, at + old.length) : field.select();
            return true;
        }";
        self.until(select, &[selector, old]);
        self.keys(new);
    }

    pub(crate) fn keys(&self, text: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key}));
        let actions = Vec::from_iter(text.replace('\n', ENTER).chars().flat_map(stroke));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        );
    }

    /// A refused request is no fault of the page. An exception or a breach of its policy is.
    pub(crate) fn take_faults(&self) -> Vec<Value> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        log.as_array().unwrap().iter().filter(|it| it["source"] != "network").cloned().collect()
    }

    /// Checks that the page fits its window and has no nameless control, and may take a picture.
    #[track_caller]
    pub(crate) fn inspect(&self, name: &str) {
        let nameless = self.value(
            "[...document.querySelectorAll('input, select, textarea, button, a')]
                .filter((it) => !it.ariaLabel && !it.labels?.length && !(it.matches('a, button') && it.textContent))
                .map((it) => it.outerHTML)",
        );
        if let Some(folder) = std::env::var_os("PODS_TEST_SCREENSHOTS") {
            let (_, reply) = request("GET", &format!("{}/screenshot", self.session), &[], "");
            let text = serde_json::from_str::<Value>(&reply).unwrap()["value"].take();
            let picture = BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}.png")), picture).unwrap();
        }
        assert_eq!(nameless, json!([]), "{name}");
        assert_eq!(
            self.value("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{name}"
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let faults = if std::thread::panicking() { Vec::new() } else { self.take_faults() };
        request("DELETE", &self.session, &[], "");
        let _ = self.driver.kill().and_then(|()| self.driver.wait());
        assert!(faults.is_empty(), "{faults:#?}");
    }
}
