//! The flags of Triton, today's and older, that have no effect here. Each is accepted with a warning.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::values::Switch;

/// Why flags have no effect, the flags that take any value, and the flags that take a boolean. A
/// boolean that is false asks for what we do anyway, and gets no warning.
type Group = (&'static str, &'static [&'static str], &'static [&'static str]);

const GROUPS: &[Group] = &[
    (
        "no GPU is used",
        &[
            "cuda-memory-pool-byte-size",
            "cuda-virtual-address-size",
            "min-supported-compute-capability",
            "model-load-gpu-limit",
            "pinned-memory-pool-byte-size",
        ],
        &["allow-gpu-metrics", "allow-profiling", "enable-peer-access"],
    ),
    (
        "there is no TensorFlow back end",
        &["tf-add-vgpu", "tf-gpu-memory-fraction"],
        &["tf-allow-soft-placement"],
    ),
    (
        "there is no SageMaker endpoint",
        &["sagemaker-port", "sagemaker-safe-port-range", "sagemaker-thread-count"],
        &["allow-sagemaker"],
    ),
    (
        "there is no Vertex AI endpoint",
        &["vertex-ai-default-model", "vertex-ai-port", "vertex-ai-thread-count"],
        &["allow-vertex-ai"],
    ),
    ("the back ends are built in", &["backend-directory"], &[]),
    ("the response cache is built in", &["cache-directory"], &[]),
    ("no repository agent runs but the built-in checksum", &["repoagent-directory"], &[]),
    (
        "all models share one pool of threads, which taskset or numactl can place",
        &["host-policy"],
        &[],
    ),
    (
        "--http-thread-count sets the threads of gRPC too",
        &["grpc-infer-thread-count", "grpc-stream-infer-thread-count"],
        &[],
    ),
    (
        "there is no such pool",
        &[
            "buffer-manager-thread-count",
            "grpc-infer-allocation-pool-size",
            "grpc-max-response-pool-size",
        ],
        &[],
    ),
    (
        "pings are neither counted nor limited",
        &[
            "grpc-http2-max-ping-strikes",
            "grpc-http2-max-pings-without-data",
            "grpc-http2-min-recv-ping-interval-without-data",
            "grpc-keepalive-permit-without-calls",
        ],
        &[],
    ),
    ("health is answered on the HTTP port", &["http-health-port"], &[]),
    ("only version 2 of the protocol is served", &["api-version"], &[]),
];

/// The flags that were given, each with the reason why it has no effect.
pub struct InertArgs(Vec<(&'static str, &'static str)>);

impl InertArgs {
    pub fn warn(&self) {
        for (flag, reason) in &self.0 {
            log::warn!("--{flag} has no effect: {reason}");
        }
    }
}

impl Args for InertArgs {
    fn augment_args(command: Command) -> Command {
        GROUPS.iter().fold(command, |command, &(_, valued, switches)| {
            let valued = valued.iter().map(|&name| {
                Arg::new(name).long(name).action(ArgAction::Set).allow_negative_numbers(true)
            });
            let switches = switches.iter().map(|&name| Arg::new(name).switch(name));
            command.args(valued.chain(switches).map(|flag| flag.hide(true)))
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for InertArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = GROUPS.iter().flat_map(|&(reason, valued, switches)| {
            let valued = valued.iter().filter(|flag| matches.contains_id(flag));
            let switches = switches.iter().filter(|flag| matches.get_one(flag) == Some(&true));
            valued.chain(switches).map(move |&flag| (flag, reason))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
