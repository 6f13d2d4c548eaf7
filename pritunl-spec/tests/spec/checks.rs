//! `healthChecks`.

use std::time::Duration;

use pritunl_spec::{HealthCheck, Probe};

use crate::{problems, spec, unit};

#[test]
fn each_type_is_read() {
    let yaml = "healthChecks:
  - {type: HTTP, port: 80}
  - {type: tcp, port: 5432, interval: 2s, timeout: 1s, failures: 5, startPeriod: 0}
  - {type: command, command: test -e /ready}";
    let mut tuned = HealthCheck::new(Probe::Tcp(5432));
    (tuned.interval, tuned.timeout) = (Duration::from_secs(2), Duration::from_secs(1));
    (tuned.failures, tuned.start_period) = (5, Duration::ZERO);
    let [http, command] = [Probe::Http(80, "/".into()), Probe::Command("test -e /ready".into())]
        .map(HealthCheck::new);
    assert_eq!(spec(&unit(yaml)).machine.health_checks, [http, tuned, command]);
}

#[test]
fn mistakes_are_placed() {
    for (check, expected) in [
        ("{type: ping}", "10:23 health_check_invalid"),
        ("{type: tcp, port: 0}", "10:34 health_check_invalid"),
        ("{type: tcp, port: 1, interval: 1ms}", "10:47 health_check_invalid"),
        ("{type: tcp, port: 1, path: /}", "10:43 key_ignored"),
        (r#"{type: http, port: 1, path: "/ HTTP/1.1"}"#, "10:44 health_check_invalid"),
    ] {
        assert_eq!(problems(&unit(&format!("healthChecks: [{check}]"))), [expected], "{check}");
    }
}
