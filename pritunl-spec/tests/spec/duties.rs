//! Jobs, reactors and inhibitors in Markdown.

use jiff::Timestamp;
use pritunl_spec::{Duty, parse_unit};
use serde_json::json;

use crate::{problems, spec};

/// `yaml` starts on line 4.
fn file(kind: &str, yaml: &str) -> String {
    format!("```yaml\nname: a\nkind: {kind}\n{yaml}\n```\n")
}

#[test]
fn a_job_needs_only_a_name() {
    let spec = spec(&file("Job", ""));
    assert_eq!(spec.machine.image.to_string(), "+/image/host");
    let expected = json!({"job": {
        "timing": null, "overlap": "skip", "missed": "once", "labels": {}, "annotations": {},
        "limits": {"history": 1, "timeout": {"secs": 3600, "nanos": 0}},
    }});
    assert_eq!(json!(spec.duty), expected);
}

#[test]
fn problems_are_found_at_their_keys() {
    for (kind, yaml, expected) in [
        ("job", "schedule: every day or so", "4:11 schedule_invalid"),
        ("job", "schedule: FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "4:11 schedule_invalid"),
        ("job", "schedule: FREQ=DAILY;INTERVAL=7;BYDAY=TU", ""),
        ("job", "schedule: daily\nstartDate: soon", "5:12 schedule_invalid"),
        ("job", "timeZone: UTC", "4:11 key_ignored"),
        ("job", "count: 1", "4:8 value_invalid"),
        ("job", "timeout: 0s", "4:10 value_invalid"),
        ("job", "env: [{name: A=B}]", "4:14 value_invalid"),
        ("job", "volumes: [{mountPath: /a, nfs: {}}]", "4:12 value_invalid,4:27 key_unknown"),
        (
            "job",
            "volumes: [{path: /a, secret: {name: s, items: [{key: k, path: ../b}]}}]",
            "4:63 mount_path_invalid",
        ),
        ("reactor", "schedule: daily", "4:1 key_unknown"),
        ("inhibitor", "startDate: 2030-01-01\nduration: a while", "5:11 schedule_invalid"),
        ("inhibitor", "duration: 1h", "3:7 key_missing"),
    ] {
        let text = file(kind, yaml);
        assert_eq!(problems(&text).join(","), expected, "{yaml}");
        let is_fatal =
            ["value_invalid", "key_missing", "path_invalid"].iter().any(|it| expected.contains(it));
        assert_eq!(parse_unit(&text).spec.is_none(), is_fatal, "{yaml}");
    }
}

#[test]
fn a_window_keeps_to_the_clocks_of_its_start() {
    let weekend = "startDate: 2020-09-19T00:00:00.000Z\nschedule: every week\nduration: 2 days";
    let paris = "startDate: 2030-03-02\ntimeZone: Europe/Paris\nschedule: weekly\nduration: 2 Days";
    let offset = "startDate: 2030-03-02T00:00+02:00\nschedule: every Saturday\nduration: 1h30m";
    let once = "startDate: 2030-03-02T10:00Z\nduration: 1 hour and 30 minutes";
    for (yaml, opens, closes) in [
        (weekend, "2030-03-30T00:00Z", "2030-04-01T00:00Z"),
        (paris, "2030-03-30T00:00+01:00", "2030-04-01T00:00+02:00"),
        (offset, "2030-03-09T00:00+02:00", "2030-03-09T01:30+02:00"),
        (once, "2030-03-02T10:00Z", "2030-03-02T11:30Z"),
    ] {
        let duty = spec(&file("inhibitor", yaml)).duty.unwrap();
        let series = duty.series(Timestamp::UNIX_EPOCH).unwrap().unwrap();
        let Duty::Inhibitor(inhibitor) = duty else { panic!() };
        let around = |edge: &str| {
            let second = edge.parse::<Timestamp>().unwrap().as_second();
            [second - 1, second]
                .map(|it| inhibitor.is_open(&series, Timestamp::from_second(it).unwrap()))
        };
        assert_eq!([around(opens), around(closes)], [[false, true], [true, false]], "{yaml}");
    }
}
