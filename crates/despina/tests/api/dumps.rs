use despina::{Buffer, Dump, DumpConfig, DumpFile, Model, RunOptions};

use super::*;

/// Never write the fixture again: it stands for what users have stored.
#[test]
fn a_dump_of_version_1_opens_whole() {
    let files = DumpFile::list(path("convnet.v1.dump")).unwrap();
    let records = Vec::from_iter(files.into_iter().map(|file| file.read().unwrap()));
    let [input, fused, last] = &records[..] else { panic!("{records:?}") };
    let case = Case::of("convnet");
    assert_eq!((&*input.operator, &*input.outputs[0].name), ("Data", "image"));
    assert_eq!(input.outputs[0].values.as_ref().unwrap().bytes(), case.inputs[0].1.bytes());
    assert_eq!((&*fused.name, fused.unfused, &*fused.inputs[1].name), ("Conv_0", true, "w0"));
    assert_eq!(last.run.as_ref().unwrap().model, "convnet");
    case.check(last.outputs[0].values.as_ref().unwrap());
}

#[test]
fn a_run_in_the_callers_memory_is_dumped_until_the_dump_ends() {
    let (case, folder) = (Case::of("convnet"), tempfile::tempdir().unwrap());
    let session = open("convnet", &Options::new());
    let plan = session.model().plan(&case.shapes()).unwrap();
    let [mut work, mut output] =
        [plan.work_size(), plan.output_size(0)].map(|size| Buffer::zeroed(size).unwrap());
    let dump = Dump::to_folder(&folder, DumpConfig::default()).unwrap();
    let counts = [(); 2].map(|()| {
        let options = RunOptions::new().dump(&dump);
        session.run_in_with(&case.views(), &mut [&mut output], &mut work, options).unwrap();
        dump.finish().unwrap().records
    });
    let mut files = DumpFile::list(&folder).unwrap();
    assert_eq!(counts, [files.len() as u64; 2]);
    let last = files.pop().unwrap().read().unwrap();
    assert_eq!(last.outputs[0].values.as_ref().unwrap().bytes(), &output[..]);
}

#[test]
fn a_source_that_is_gone_fails_the_dump_and_not_the_run() {
    let (case, bytes) = (Case::of("convnet"), std::fs::read(path("convnet.onnx")).unwrap());
    let session = Model::from_bytes(bytes, &Options::new()).unwrap().load().unwrap();
    let mut config = DumpConfig::default();
    config.all_nodes = true;
    let dump = Dump::to_callback(|_| Ok(()), config).unwrap();
    case.check(&session.run_with(&case.feed(), RunOptions::new().dump(&dump)).unwrap()[0]);
    assert_refused(dump.finish(), ErrorKind::InvalidInput, "does not keep the source");
}
