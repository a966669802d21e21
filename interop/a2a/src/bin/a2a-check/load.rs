//! Memory and listing time after many tasks, and the time that many chunks take.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tieline_a2a::types::ListTasksRequest;
use tieline_a2a::{Client, Result, TaskState};

use crate::support::{ANY_PORT, Fixture, chunks, task_of};

const CONNECTIONS: usize = 32;

pub(crate) async fn measure(store: &str, tasks: usize) -> Result<()> {
    let server = Fixture::start(ANY_PORT, store, 10_000).await?;
    let client = &Client::connect(&server.url).await?;

    let began = Instant::now();
    let sends = stream::iter(0..tasks).map(async |index| {
        let text = format!("This is message number {index}, of about the length of a sentence.");
        task_of(client, &*text)
            .await
            .map(|task| assert_eq!(task.text(), text))
    });
    sends
        .buffer_unordered(CONNECTIONS)
        .try_collect::<()>()
        .await?;
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid()))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap_or_default();
    let peak: f64 = peak.trim_end_matches("kB").trim().parse()?;
    println!(
        "{tasks} tasks: {:.1?}, peak memory {:.0} MiB",
        began.elapsed(),
        peak / 1024.0
    );

    let page = ListTasksRequest::new().page_size(10);
    for (name, mut request) in [
        ("a page of 10", page.clone()),
        (
            "the same, by state, with artifacts",
            page.status(TaskState::Completed).include_artifacts(true),
        ),
    ] {
        let mut times = Vec::new();
        for _ in 0..(tasks / 10).min(200) {
            let began = Instant::now();
            let page = client.list_tasks(request.clone()).await?;
            times.push(began.elapsed());
            assert_eq!((page.tasks.len(), page.total_size as usize), (10, tasks));
            request.page_token = Some(page.next_page_token);
        }
        times.sort();
        println!(
            "{name}: median {:.2?}",
            times.get(times.len() / 2).unwrap_or(&Duration::ZERO)
        );
    }

    for count in [10_000, 100_000, 400_000] {
        let began = Instant::now();
        let task = client.run(format!("chunks {count}")).await?;
        println!(
            "an artifact of {count} chunks, streamed: {:.2?}",
            began.elapsed()
        );
        assert_eq!(task.text(), chunks(count));
    }
    Ok(())
}
