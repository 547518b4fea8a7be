//! The metrics that models define for themselves.

#[derive(Default)]
pub(crate) struct CustomMetrics {}

impl CustomMetrics {
    /// Appends every family, in Prometheus's text format.
    pub fn render(&self, _text: &mut String) {}
}
