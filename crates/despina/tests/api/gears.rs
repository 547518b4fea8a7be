use despina::ErrorKind::InvalidInput;
use despina::{AxisRange, Buffer, DType, Format, GearKind, Interface, Model};

use super::*;

/// Written once, by `atc --model=convnet.onnx --output=convnet.gears.v1
/// --input_shape=image:2,3,-1,-1 --dynamic_image_size='8,8;40,32;21,18'`.
fn geared() -> Model {
    Model::open(path("convnet.gears.v1.om"), &Options::new()).unwrap()
}

#[test]
fn a_file_keeps_its_gears() {
    let (model, case) = (geared(), Case::of("convnet"));
    let gears = model.gears().unwrap();
    assert_eq!(gears.kind(), GearKind::ImageSize);
    assert_eq!(gears.values(), [[8, 8], [40, 32], [21, 18]]);
    assert_eq!(gears.shapes(2), case.shapes());
    assert_eq!((model.input_format(0), model.input_range(0)), (Format::Nchw, None));
    case.check(&case.run(&model.load().unwrap()));
}

#[test]
fn the_work_size_is_that_of_the_largest_gear() {
    let model = geared();
    let session = model.load().unwrap();
    let run = |shape: &[usize], work_size| {
        let (image, mut scores) = (Tensor::zeros(DType::F32, shape)?, Buffer::zeroed(80)?);
        session.run_in(&[image.view()], &mut [&mut scores], &mut Buffer::zeroed(work_size)?, None)
    };
    let size = model.work_size().unwrap();
    (0..3).for_each(|gear| run(model.gears().unwrap().shapes(gear)[0], size).unwrap());
    assert_refused(run(&[2, 3, 40, 32], size - 1), InvalidInput, "work memory");
    assert_refused(run(&[2, 3, 8, 32], size), InvalidInput, "gears, 8,8;40,32;21,18");
    assert_refused(model.plan(&[&[2, 3, 8, 32]]), InvalidInput, "in none of");
}

#[test]
fn a_range_has_plans_and_no_work_size() {
    let range = [AxisRange { least: 1, most: Some(4) }, AxisRange::ANY];
    let mut interface = Interface::default();
    interface.input_shapes.push(("mask".into(), range.into()));
    let model = Model::open(path("encoder.onnx"), &Options::new().interface(interface)).unwrap();
    assert_eq!((model.input_range(0), model.input_range(1)), (None, Some(&range[..])));
    assert_refused(model.work_size(), InvalidInput, "of input \"ids\"");
    assert_refused(model.plan(&[&[5, 3], &[5, 3]]), InvalidInput, "outside its range [1~4, 0~]");
    let case = Case::of("encoder");
    case.check(&case.run(&model.load().unwrap()));

    let mut interface = Interface::default();
    interface.input_shapes.push(("ids".into(), range.into()));
    let model = Model::open(path("encoder.onnx"), &Options::new().interface(interface)).unwrap();
    assert_refused(model.work_size(), InvalidInput, "shape range [1~4, 0~] of input \"ids\"");
}
