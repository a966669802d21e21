//! A timeline as a sequence diagram.

use super::timeline::{Step, Timeline};
use crate::Level;
use crate::report::{Excerpt, page};
use crate::text::markup;
use crate::wire::redact::Known;

/// The most frames that are shown of one run of notifications.
const FRAMES: usize = 20;

impl Timeline {
    /// The timeline as one HTML file. An arrow opens to show its frames.
    pub fn to_html(&self) -> String {
        let lanes: String = self
            .lanes
            .iter()
            .map(|lane| format!("<b>{}</b>", markup(lane)))
            .collect();
        let steps: String = self.steps().map(|(time, step)| arrow(time, step)).collect();
        let body = format!(
            "<p class=\"about\">{}</p><nav><label><input type=\"checkbox\" id=\"only-faults\"> Only what breaks a rule</label></nav>\n\
             <section style=\"--lanes:{}\"><div class=\"lanes\"><span></span>{lanes}</div>\n{steps}</section>",
            self.summary(),
            self.lanes.len().max(1),
        );
        page("Trace", &body)
    }
}

fn tone(level: Level) -> &'static str {
    if level == Level::Must { "fail" } else { "warn" }
}

fn arrow(time: f64, step: &Step) -> String {
    // Each lane has two columns of the grid, after the one for the time.
    let column = |lane: usize| 3 + 2 * lane;
    let (start, end) = (
        column(step.from.min(step.to)),
        column(step.from.max(step.to)),
    );
    let direction = if step.from < step.to { "right" } else { "left" };
    let reply = if step.frames[0].is_call() {
        ""
    } else {
        " reply"
    };
    let worst = step
        .faults
        .iter()
        .map(|fault| fault.level)
        .max()
        .map_or("", tone);
    let frames = step
        .frames
        .iter()
        .take(FRAMES)
        .filter_map(|frame| Excerpt::of(frame, &Known::default()));
    let frames: String = frames
        .map(|frame| format!("<pre>{}</pre>", markup(&frame.text)))
        .collect();
    let faults = step.faults.iter().map(|fault| {
        format!(
            "<p class=\"fault {}\"><b>{}</b> <a href=\"{}\" rel=\"noreferrer\">{}</a>: {}. <small>{}</small></p>",
            tone(fault.level), fault.level, markup(&fault.check.link()), fault.check.id, markup(&fault.message), markup(fault.check.fix),
        )
    });
    format!(
        "<div class=\"step {worst}\"><details><summary><time>{time:.3} s</time>\
         <span class=\"arrow {direction}{reply}\" style=\"grid-column:{start}/{end}\">{} <small>{}</small></span></summary>{frames}</details>{}</div>\n",
        markup(&step.label),
        step.note(),
        faults.collect::<String>(),
    )
}
