//! When each step ran, as a trace that Perfetto and `chrome://tracing` open.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use despina_runtime::{Observer, Step};
use despina_tensor::Result;
use despina_tensor::file::write_whole;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// When each step of any number of runs began and ended. Runs on several threads may share it.
#[derive(Debug)]
pub struct Timeline {
    start: Instant,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    runs: Vec<Run>,
    steps: usize,
    dropped_runs: usize,
}

#[derive(Debug)]
struct Run {
    thread: ThreadId,
    span: Span,
    steps: Vec<(Span, Description)>,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    start: Duration,
    end: Duration,
}

#[derive(Debug)]
struct Description {
    operator: String,
    nodes: Vec<String>,
    shape: Vec<usize>,
    flops: u64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { start: Instant::now(), state: Mutex::default() }
    }
}

impl Timeline {
    /// The most steps that it keeps. Later runs are only counted.
    pub const MAX_STEPS: usize = 200_000;

    /// A timeline of no runs, whose clock starts now.
    pub fn new() -> Self {
        Self::default()
    }

    /// The observer for one run, which joins the timeline when it is dropped.
    pub fn run(&self) -> TimedRun<'_> {
        let (start, room) = (self.start.elapsed(), Self::MAX_STEPS - self.state.lock().steps);
        TimedRun { timeline: self, start, step_start: start, room, steps: Vec::new() }
    }

    /// How many runs were left out or cut short, because the timeline was full.
    pub fn dropped_runs(&self) -> usize {
        self.state.lock().dropped_runs
    }

    /// Writes the JSON of the Trace Event Format, whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let (state, mut threads) = (self.state.lock(), HashMap::new());
        write_whole(path.as_ref(), |file| {
            let mut file = BufWriter::new(file);
            let name = json!({ "name": "despina" });
            write!(
                file,
                "[{}",
                json!({ "ph": "M", "name": "process_name", "pid": 1, "args": name })
            )?;
            for (index, Run { thread, span, steps }) in state.runs.iter().enumerate() {
                let next = threads.len() + 1;
                let track = *threads.entry(*thread).or_insert(next);
                write!(file, ",\n{}", span.event(track, "run", "run", json!({ "run": index })))?;
                for (span, step) in steps {
                    let Description { operator, nodes, shape, flops } = step;
                    let (nodes, shape) = (nodes.join(", "), format!("{shape:?}"));
                    let details = json!({ "nodes": nodes, "shape": shape, "flops": flops });
                    write!(file, ",\n{}", span.event(track, "step", operator, details))?;
                }
            }
            writeln!(file, "]")?;
            Ok(file.flush()?)
        })
    }
}

impl Span {
    fn event(self, track: usize, category: &str, name: &str, details: Value) -> Value {
        let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
        let (start, length) = (microseconds(self.start), microseconds(self.end - self.start));
        json!({
            "ph": "X", "pid": 1, "tid": track, "cat": category, "name": name,
            "ts": start, "dur": length, "args": details,
        })
    }
}

/// The observer of one run, from [`Timeline::run`].
#[derive(Debug)]
pub struct TimedRun<'a> {
    timeline: &'a Timeline,
    start: Duration,
    step_start: Duration,
    room: usize,
    steps: Vec<(Span, Description)>,
}

impl Observer for TimedRun<'_> {
    fn before(&mut self, _: &Step<'_>) -> Result<()> {
        self.step_start = self.timeline.start.elapsed();
        Ok(())
    }

    fn after(&mut self, step: &Step<'_>) -> Result<()> {
        let span = Span { start: self.step_start, end: self.timeline.start.elapsed() };
        if self.steps.len() < self.room {
            let shape = step.outputs().next().map(|(_, output)| output.shape().into());
            let description = Description {
                operator: step.operator().into(),
                nodes: step.nodes().map(String::from).collect(),
                shape: shape.unwrap_or_default(),
                flops: step.flops(),
            };
            self.steps.push((span, description));
        }
        Ok(())
    }
}

impl Drop for TimedRun<'_> {
    fn drop(&mut self) {
        let span = Span { start: self.start, end: self.timeline.start.elapsed() };
        let (mut steps, mut state) = (std::mem::take(&mut self.steps), self.timeline.state.lock());
        let room = Timeline::MAX_STEPS - state.steps;
        state.dropped_runs += usize::from(steps.len() >= room);
        if room > 0 {
            steps.truncate(room);
            state.steps += steps.len().max(1);
            state.runs.push(Run { thread: thread::current().id(), span, steps });
        }
    }
}
