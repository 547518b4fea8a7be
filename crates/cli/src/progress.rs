//! Progress bars. They draw on standard error, and only when it is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);

/// A bar that clears its line when dropped, so that an error starts on a clean one.
pub struct Progress(ProgressBar);

impl Progress {
    /// Shows only that work goes on.
    pub fn spinner(action: &str) -> Self {
        Self::new(&format!("{{spinner}} {action}")).animated()
    }

    /// Counts bytes of weights.
    pub fn bytes(action: &str) -> Self {
        Self::new(&format!("{{spinner}} {action} {{wide_bar}} {{binary_bytes}}")).animated()
    }

    /// Shows the share that is done. It draws only when moved, so no thread disturbs a timing.
    pub fn share(action: &str) -> Self {
        Self::new(&format!("{action} {{wide_bar}} {{percent}}%"))
    }

    fn new(template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates above are valid");
        Self(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
    }

    fn animated(self) -> Self {
        self.0.enable_steady_tick(TICK);
        self
    }

    /// A function of the work done and the work in all, which moves the bar.
    pub fn reporter(&self) -> impl Fn(u64, u64) + Send + Sync + use<> {
        // A model keeps its reporter for life, and must not keep the bar on the screen.
        let bar = self.0.downgrade();
        move |done, total| {
            if let Some(bar) = bar.upgrade() {
                if bar.length() != Some(total) {
                    bar.set_length(total);
                }
                bar.set_position(done);
            }
        }
    }
}
