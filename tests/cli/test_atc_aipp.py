"""Static AIPP against NumPy, through a model that gives back its input."""

import codecs
from pathlib import Path

import numpy as np
import pytest
from sample_models import identity

RANDOM = np.random.default_rng(0)
TO_RGB = [[256, 0, 359], [256, -88, -183], [256, 454, 0]]
TO_YUV = [[66, 129, 25], [-38, -74, 112], [112, -94, -18]]
DEFAULT_MATRIX = [[298, 516, 0], [298, -100, -208], [298, 0, 409]]


def numbered(stem, values):
    return {f"{stem}{index}": value for index, value in enumerate(values)}


def matrix(rows):
    keys = {f"matrix_r{r}c{c}": rows[r][c] for r in range(3) for c in range(3)}
    return keys | {"csc_switch": "true"}


def block(input_format="RGB888_U8", **keys):
    keys = {"aipp_mode": "static", "input_format": input_format, **keys}
    lines = [f"  {key} : {value}\n" for key, value in keys.items() if value is not None]
    return f"aipp_op {{\n{''.join(lines)}}}\n"


def conf(text):
    Path("aipp.cfg").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "--insert_op_conf=aipp.cfg"


def pixels(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def planar(image):
    return image.transpose(0, 3, 1, 2).astype("f4", order="C")


def semi_planar(batch, height, width, rows=2):
    """Returns the bytes, and the same image with a U and a V for every pixel."""
    luma, chroma = pixels(batch, height, width, 1), pixels(batch, height // rows, width // 2, 2)
    stored = np.concatenate([luma, chroma.reshape(batch, -1, width, 1)], axis=1)
    return stored, np.concatenate([luma, chroma.repeat(rows, 1).repeat(2, 2)], axis=3)


def convert(image, rows, input_bias=0, output_bias=0):
    sums = (image.astype("i8") - input_bias) @ np.array(rows).T
    return np.clip((sums >> 8) + output_bias, 0, 255)


def assert_gives(atc, image, expected):
    np.testing.assert_array_equal(atc.run({"x": image})[0], expected, strict=True)


@pytest.mark.parametrize(
    ("input_format", "channels", "switches", "order"),
    [
        ("RGB888_U8", 3, [], [0, 1, 2]),
        ("RGB888_U8", 3, ["rbuv"], [2, 1, 0]),
        ("YUV400_U8", 1, [], [0]),
        ("XRGB8888_U8", 4, [], [0, 1, 2]),
        ("XRGB8888_U8", 4, ["rbuv"], [2, 1, 0]),
        ("XRGB8888_U8", 4, ["ax"], [1, 2, 3]),
        ("XRGB8888_U8", 4, ["ax", "rbuv"], [3, 2, 1]),
        ("ARGB8888_U8", 4, ["ax"], [1, 2, 3, 0]),
        ("AYUV444_U8", 4, ["ax", "rbuv"], [1, 3, 2]),
    ],
)
def test_packed_channels_are_swapped(atc, input_format, channels, switches, order):
    text = block(input_format, **{f"{switch}_swap_switch": "true" for switch in switches})
    report = atc.compile(identity(shape=[2, len(order), 5, 7]), conf(text))
    shape = [2, 5, 7, channels]
    assert report["inputs"] == [{"name": "x", "dtype": "uint8", "shape": shape, "format": "NHWC"}]
    image = pixels(*shape)
    assert_gives(atc, image, planar(image[..., order]))


@pytest.mark.parametrize(("input_format", "rows"), [("YUV420SP_U8", 2), ("YUV422SP_U8", 1)])
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, lambda yuv: yuv),
        ({}, lambda yuv: yuv[..., :1]),
        ({"rbuv_swap_switch": "true"}, lambda yuv: yuv[..., [0, 2, 1]]),
        ({"csc_switch": "true"}, lambda yuv: convert(yuv, DEFAULT_MATRIX, [16, 128, 128])),
        (
            matrix(TO_RGB) | {"input_bias_0": 0, "rbuv_swap_switch": "true"},
            lambda yuv: convert(yuv[..., [0, 2, 1]], TO_RGB, [0, 128, 128]),
        ),
    ],
)
def test_yuv_is_spread_and_converted(atc, input_format, rows, keys, expected):
    stored, yuv = semi_planar(2, 12, 10, rows)
    expected = planar(expected(yuv))
    report = atc.compile(identity(shape=expected.shape), conf(block(input_format, **keys)))
    assert report["inputs"][0]["shape"] == [2, 12 + 12 // rows, 10, 1]
    assert_gives(atc, stored, expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_rgb_becomes_yuv_or_grey(atc, channels):
    atc.compile(identity(shape=[1, channels, 9, 9]), conf(block(**matrix(TO_YUV))))
    image = pixels(1, 9, 9, 3)
    assert_gives(atc, image, planar(convert(image, TO_YUV, 0, [16, 128, 128])[..., :channels]))


@pytest.mark.parametrize("crop_size", [{}, {"crop_size_h": 6, "crop_size_w": 5}])
def test_every_step_in_its_order(atc, crop_size):
    mean, least, factor = [104, 117, 123], np.float32([0.5, 1.25, 0]), np.float32([0.017, 2, -1])
    text = block(
        "YUV420SP_U8",
        **{"src_image_size_h": 12, "src_image_size_w": 16, "crop": "true", **crop_size},
        **{"load_start_pos_h": 2, "load_start_pos_w": 4, "padding": "true", "padding_value": 7.5},
        **{"top_padding_size": 1, "left_padding_size": 2, "right_padding_size": 3},
        **matrix(TO_RGB) | numbered("mean_chn_", mean) | numbered("min_chn_", least),
        **numbered("var_reci_chn_", factor),
    )
    atc.compile(
        identity(shape=[1, 3, 7, 10]),
        conf(text),
        "--input_shape=x:-1,3,7,10",
        "--dynamic_batch_size=1,3",
    )
    for batch in [1, 3]:
        stored, yuv = semi_planar(batch, 12, 16)
        rgb = convert(yuv[:, 2:8, 4:9], TO_RGB, [16, 128, 128])
        padded = np.pad(
            (rgb - mean - least) * factor, [(0, 0), (1, 0), (2, 3), (0, 0)], constant_values=7.5
        )
        # Only the product is rounded, and once.
        assert_gives(atc, stored, planar(padded))


@pytest.mark.parametrize(
    "flag", ["--dynamic_image_size=4,6;8,8;10,2", "--input_shape=x:2,3,4~10,2~8"]
)
def test_the_size_of_the_image_may_vary(atc, flag):
    text = block("YUV420SP_U8", csc_switch="true")
    report = atc.compile(identity(shape=[2, 3, "h", "w"]), conf(text), flag)
    assert report["obstacle_to_planning"] is None
    if report["gears"]:
        assert report["gears"]["values"] == [[4, 6], [8, 8], [10, 2]]
        assert report["gears"]["shapes"] == [[[2, 6, 6, 1]], [[2, 12, 8, 1]], [[2, 15, 2, 1]]]
    else:
        assert report["inputs"][0]["range"] == [[2, 2], [6, 15], [2, 8], [1, 1]]
    for size in [(4, 6), (8, 8), (10, 2)]:
        stored, yuv = semi_planar(2, *size)
        assert_gives(atc, stored, planar(convert(yuv, DEFAULT_MATRIX, [16, 128, 128])))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
def test_the_model_s_own_type_and_layout_are_kept(atc, dtype):
    text = block(rbuv_swap_switch="true", src_image_size_h=4, src_image_size_w=6)
    atc.compile(identity(dtype, [1, "h", "w", 3]), conf(text), "--input_format=NHWC")
    image = pixels(1, 4, 6, 3)
    assert_gives(atc, image, image[..., ::-1].astype(dtype))


def test_each_block_has_its_input(atc):
    model = identity(shape=[1, 1, 2, 2], names=[("a", "A"), ("b", "B"), ("c", "C")])
    text = block("YUV400_U8", related_input_rank=2, mean_chn_0=10)
    text += block("YUV400_U8", related_input_name='"a"', var_reci_chn_0=0.5)
    atc.compile(model, conf(text))
    a, b, c = pixels(1, 2, 2, 1), planar(pixels(1, 2, 2, 1)), pixels(1, 2, 2, 1)
    got = atc.run({"a": a, "b": b, "c": c})
    np.testing.assert_array_equal(got, [planar(a) / 2, b, planar(c) - 10])


def test_a_file_means_the_same_however_it_is_saved(atc):
    text = "# 归一化\n" + block(rbuv_swap_switch="true", min_chn_1=2.5) + "# the end"
    files = set()
    for saved in [
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        text.encode("gbk"),
        codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
        text.replace(" : ", ":").replace("  ", "\t").replace("true", "True"),
    ]:
        atc.compile(identity(shape=[1, 3, 2, 2]), conf(saved))
        files.add(Path("m.om").read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("", [], "no aipp_op block"),
        pytest.param("#" * 2**20 + "\n" + block(), [], "over 1 MiB", id="long"),
        (block()[:-2], [], "line 3"),
        (block(mean_chn_9=1), [], "line 4, \"mean_chn_9 : 1\": field 'mean_chn_9' not found"),
        (block(mean_chn_0=123.675), [], 'line 4, "mean_chn_0 : 123.675"'),
        (block(aipp_mode="dynamic", max_src_image_size=9), [], "dynamic AIPP is not supported"),
        (block(aipp_mode=None), [], "aipp_mode is missing"),
        (block(None), [], "input_format is missing"),
        (block("RAW10"), [], "RAW10 is not supported"),
        (block(resize="true"), [], "resize is not supported"),
        (block(mean_chn_0=256), [], "mean_chn_0 is 256, outside 0 to 255"),
        (block(var_reci_chn_1="inf"), [], "var_reci_chn_1 is inf"),
        (block(related_input_rank=1), [], "related_input_rank is 1"),
        (block() * 2, [], "converted twice"),
        (block(), ["--input_fp16_nodes=x"], "converted twice"),
        (block("YUV400_U8"), [], "the model takes 3"),
        (block("YUV400_U8", csc_switch="true"), [], "needs three channels"),
        (block(), ["--input_shape=x:1,8,8,3"], "is its input format NHWC?"),
        (block(src_image_size_h=9), [], "a height of 9, and the model takes 8"),
        (block(crop="true", src_image_size_h=9, load_start_pos_h=2), [], "from 2 to 10"),
        (block("YUV420SP_U8"), ["--input_shape=x:1,3,8,7"], "even width, not 7"),
        (block(crop="true"), ["--input_shape=x:1,3,-1,-1"], "fixed height and width"),
        (
            block(src_image_size_h=8),
            ["--input_shape=x:1,3,-1,-1", "--dynamic_image_size=8,8;4,4"],
            "src_image_size_h must be 0",
        ),
    ],
)
def test_mistakes_are_named(atc, text, flags, expected):
    assert expected in atc.refusal(identity(shape=[1, 3, 8, 8]), conf(text), *flags)


@pytest.mark.parametrize(
    ("model", "expected"),
    [(identity(), "four axes"), (identity("u1", [1, 3, 2, 2]), "uint8 that is not normalised")],
    ids=["rank", "type"],
)
def test_the_input_must_suit_an_image(atc, model, expected):
    assert expected in atc.refusal(model, conf(block(mean_chn_0=1)))
