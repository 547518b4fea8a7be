use std::fs;

use despina::ErrorKind::{Internal, InvalidModel, Io, Unsupported};
use despina::Model;

use super::*;

fn load(bytes: &[u8]) -> Result<Session> {
    Model::from_bytes(bytes.to_vec(), &Options::new().memory_limit(1 << 24))?.load()
}

#[test]
fn an_om_file_gives_the_same_sizes_and_bits_as_its_source() {
    let folder = tempfile::tempdir().unwrap();
    for name in MODELS {
        let case = Case::of(name);
        for options in
            [Options::new(), Options::new().input_shape(case.inputs[0].0, case.shapes()[0])]
        {
            let (source, file) = (
                Model::open(path(&format!("{name}.onnx")), &options).unwrap(),
                folder.path().join("m.om"),
            );
            source.save(&file).unwrap();
            let saved = Model::open(&file, &Options::new()).unwrap();
            assert_eq!(
                (saved.inputs(), saved.outputs(), saved.metadata()),
                (source.inputs(), source.outputs(), source.metadata())
            );
            assert_eq!(
                (saved.weight_size(), saved.work_size().ok()),
                (source.weight_size(), source.work_size().ok())
            );
            assert_eq!(
                case.run(&saved.load().unwrap()).bytes(),
                case.run(&source.load().unwrap()).bytes()
            );

            let bytes = fs::read(&file).unwrap();
            saved.save(&file).unwrap();
            assert!(fs::read(&file).unwrap() == bytes, "saving over itself changes it");
        }
    }
}

/// These files must open in every later release, so they are never written again.
#[test]
fn files_of_every_format_version_open() {
    for name in MODELS {
        let case = Case::of(name);
        case.check(
            &case.run(&Session::open(path(&format!("{name}.v1.om")), &Options::new()).unwrap()),
        );
    }
}

#[test]
fn a_damaged_or_truncated_om_file_never_gives_another_answer() {
    let (good, case) = (fs::read(path("convnet.v1.om")).unwrap(), Case::of("convnet"));
    let answer = case.run(&load(&good).unwrap());
    for at in (0..64).chain((64..good.len()).step_by(23)) {
        assert_eq!(load(&good[..at]).unwrap_err().kind(), InvalidModel);
        let mut bytes = good.clone();
        bytes[at] ^= 1 << (at % 8);
        match load(&bytes) {
            Err(error) => assert!(matches!(error.kind(), InvalidModel | Unsupported), "{error}"),
            // Only the padding between weights has no checksum.
            Ok(session) => {
                assert!(good[at] == 0 && case.run(&session).bytes() == answer.bytes(), "byte {at}")
            }
        }
    }
    assert_refused(
        load(&good[..5000]),
        InvalidModel,
        &format!("truncated: it has 5000 of {} bytes", good.len()),
    );
    assert_refused(load(&[&good[..8], &[2], &good[9..]].concat()), Unsupported, "format version 2");
}

#[test]
fn a_mangled_onnx_file_never_panics() {
    let mut rng = fastrand::Rng::with_seed(1);
    // The nodes come first in these files, and the signature last.
    for (name, nodes) in [("encoder", 5000), ("convnet", 1100)] {
        let (good, case) = (fs::read(path(&format!("{name}.onnx"))).unwrap(), Case::of(name));
        for _ in 0..600 {
            let mut bytes = good.clone();
            let at = [rng.usize(..nodes), rng.usize(..good.len()), good.len() - rng.usize(1..130)]
                [rng.usize(..3)];
            bytes[at] = [rng.u8(..), rng.u8(..8), bytes[at] ^ 1][rng.usize(..3)];
            if let Err(error) = load(&bytes).and_then(|session| session.run(&case.feed())) {
                assert_ne!(error.kind(), Internal, "{name}, byte {at} = {}: {error}", bytes[at]);
            }
            assert_refused(load(&good[..at.max(1)]), InvalidModel, "truncated");
        }
    }
}

#[test]
fn foreign_files_are_named() {
    let cases: [(&[u8], &str); 7] = [
        (b"", "the file is empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
            "git lfs pull",
        ),
        (b"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\n", "git lfs pull"),
        (b"IMOD\x00\x01\x00\x00", "compile its ONNX source"),
        (b"PK\x03\x04\x00\x00\x08\x08", "export the model to ONNX"),
        (b"<!DOCTYPE html>", "HTML"),
        (b"{\"architectures\": []}", "no ONNX or .om model"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let open = |name: &str| Model::open(folder.path().join(name), &Options::new());
    for (bytes, cause) in cases {
        fs::write(folder.path().join("model.onnx"), bytes).unwrap();
        assert_refused(open("model.onnx"), InvalidModel, cause);
    }
    assert_refused(open("absent.onnx"), Io, "absent.onnx");
    assert_refused(open("."), Io, "a folder");
}

#[test]
fn a_source_that_changes_while_open_fails_and_leaves_no_output() {
    let folder = tempfile::tempdir().unwrap();
    let (source, target) = (folder.path().join("m.onnx"), folder.path().join("m.om"));
    let mut bytes = fs::read(path("encoder.onnx")).unwrap();
    fs::write(&source, &bytes).unwrap();
    fs::write(&target, "earlier").unwrap();
    let model = Model::open(&source, &Options::new()).unwrap();
    model.load().unwrap();

    bytes[33_000] ^= 1;
    fs::write(&source, &bytes).unwrap();
    assert_refused(model.load(), InvalidModel, "was changed while open");
    fs::write(&source, &bytes[..100]).unwrap();
    assert_refused(model.save(&target), Io, "cannot read");
    assert_eq!(fs::read(&target).unwrap(), b"earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
