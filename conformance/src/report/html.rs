//! The report as one web page, which needs no script and fetches nothing.

use super::{Finding, Outcome, Report, Status};
use crate::text::markup;

/// A whole page around `body`.
pub(crate) fn page(title: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <title>{0}</title><style>{1}</style></head>\n<body><main><h1>{0}</h1>\n{body}</main></body></html>\n",
        markup(title),
        include_str!("page.css"),
    )
}

impl Report {
    /// The report as one HTML file.
    pub fn to_html(&self) -> String {
        let verdict = ["Passed", "Failed", "Could not test"][usize::from(self.exit_code())];
        let mut body = format!(
            "<p class=\"about\"><b class=\"verdict code-{}\">{verdict}</b> <code>{}</code> · {} · {:.2} s</p>\n",
            self.exit_code(),
            markup(&self.target),
            markup(&self.revisions.join(", ")),
            self.seconds,
        );
        body.extend(
            self.remarks()
                .iter()
                .map(|remark| format!("<p class=\"remark\">{}</p>\n", markup(remark))),
        );
        let groups = [
            (Status::Fail, "failed"),
            (Status::Warn, "warned"),
            (Status::Pass, "passed"),
            (Status::Skip, "skipped"),
        ];
        body += "<nav>";
        for (status, label) in groups {
            let (word, count) = (status.word(), self.with(status).count());
            let checked = if status == Status::Skip {
                ""
            } else {
                " checked"
            };
            body += &format!(
                "<label class=\"{word}\"><input type=\"checkbox\" id=\"show-{word}\"{checked}> <b>{count}</b> {label}</label>"
            );
        }
        body += "</nav>\n";
        body.extend(
            groups
                .iter()
                .flat_map(|(status, _)| self.with(*status))
                .map(row),
        );
        page(&self.heading(), &body)
    }
}

fn row(outcome: &Outcome) -> String {
    let (word, id, level) = (outcome.status.word(), outcome.id, outcome.level);
    let open = if outcome.fails_run() { " open" } else { "" };
    let expected = if outcome.expected { " · expected" } else { "" };
    let mut details: String = outcome.findings.iter().map(finding).collect();
    if outcome.omitted > 0 {
        details += &format!("<p>And {} more.</p>", outcome.omitted);
    }
    details += &match &outcome.reason {
        Some(reason) => format!("<p>Skipped: {}.</p>", markup(reason)),
        None if outcome.status == Status::Pass => {
            format!("<p>Held in {}.</p>", markup(&outcome.revisions.join(", ")))
        }
        None => format!("<p><b>Fix:</b> {}</p>", markup(outcome.fix)),
    };
    format!(
        "<details class=\"check {word}\" id=\"{id}\"{open}><summary><b class=\"badge\">{word}</b><code>{id}</code>\
         <span>{}</span><small>{level}{expected}</small></summary>\
         <div>{details}<p><a href=\"{}\" rel=\"noreferrer\">The rule</a></p></div></details>\n",
        markup(outcome.title),
        markup(&outcome.link),
    )
}

fn finding(finding: &Finding) -> String {
    let frames = finding
        .frames
        .iter()
        .map(|frame| format!("<pre>{} {}</pre>", frame.arrow(), markup(&frame.text)));
    let (message, revisions) = (
        markup(&finding.message),
        markup(&finding.revisions.join(", ")),
    );
    format!(
        "<p class=\"finding\">{message} <small>{revisions}</small></p>{}",
        frames.collect::<String>()
    )
}
