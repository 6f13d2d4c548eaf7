//! A bar for each ratio that has a target: how many times better Pods is than its peer.

use std::fmt::Write;

use super::Line;

const WIDTH: f64 = 860.0;
const ROW: f64 = 22.0;
/// Where a ratio of 1 is, and how far each doubling reaches.
const PAR: f64 = 430.0;
const DOUBLING: f64 = 80.0;
const SCALE: [f64; 5] = [1.0, 2.0, 4.0, 8.0, 16.0];

fn across(times_better: f64) -> f64 {
    PAR + DOUBLING * times_better.clamp(0.5, 24.0).log2()
}

/// The result and the target, each turned so that more is better.
fn gains(line: &Line) -> Option<(f64, f64)> {
    let [.., ratio, target, _] = &line.cells;
    let (sign, limit) = target.strip_prefix("ratio ")?.split_once(' ')?;
    let turn =
        |it: &str| it.parse::<f64>().ok().map(|it| if sign == "≤" { it.recip() } else { it });
    turn(ratio).zip(turn(limit))
}

pub(super) fn draw(lines: &[Line]) -> String {
    let (mut body, mut top, mut peer) = (String::new(), 40.0, "");
    for (line, (gain, target)) in lines.iter().filter_map(|it| Some((it, gains(it)?))) {
        if std::mem::replace(&mut peer, &line.peer) != line.peer {
            top += ROW + 6.0;
            let _ = writeln!(
                body,
                r#"<text x="10" y="{}" font-weight="bold">beside {peer}</text>"#,
                top - 8.0
            );
        }
        let (end, mark, base) = (across(gain), across(target), top + 12.0);
        let (left, width, label) = (end.min(PAR), (end - PAR).abs().max(1.0), end.max(mark) + 6.0);
        let (measure, colour) =
            (&line.cells[0], if line.cells[5] == "met" { "#2f855a" } else { "#dd6b20" });
        let _ = writeln!(
            body,
            r#"<text x="22" y="{base}">{measure}</text><rect x="{left:.0}" y="{top}" width="{width:.0}" height="15" fill="{colour}"/><path d="M{mark:.0} {} v21" stroke="black" stroke-width="2"/><text x="{label:.0}" y="{base}">{gain:.2}×</text>"#,
            top - 3.0
        );
        top += ROW;
    }
    let height = top + 24.0;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="22">How many times better Pods is. A black mark is the target, and an orange bar misses it.</text>
"#
    );
    for step in SCALE {
        let (x, y) = (across(step), top + 14.0);
        let _ = writeln!(
            svg,
            r#"<path d="M{x} 40 V{top}" stroke="silver"/><text x="{x}" y="{y}" text-anchor="middle">{step}×</text>"#
        );
    }
    svg + &body + "</svg>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn less_time_and_more_throughput_both_point_right() {
        let table = "| measure | Pods | Peer | ratio | target | result |\n| - | - | - | - | - | - |\n\
            | time | 1 | 4 | 0.250 | ratio ≤ 0.5 | met |\n\
            | rate | 1 | 2 | 0.500 | ratio ≥ 2 | **missed** |\n\
            | aside | 1 | 1 | 1.000 |  |  |";
        let lines = super::super::read(table, "").unwrap();
        assert_eq!(
            Vec::from_iter(lines.iter().map(gains)),
            [Some((4.0, 2.0)), Some((0.5, 2.0)), None]
        );
        assert!(
            draw(&lines)
                .contains(r##"<rect x="430" y="68" width="160" height="15" fill="#2f855a"/>"##)
        );
    }
}
