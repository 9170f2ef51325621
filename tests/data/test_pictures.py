import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import opscope
from tests.corpus import load_case, shared_path
from tests.data.nets import encoded, read, said, taking

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
IMAGE = Image.fromarray(PIXELS)


def pixels_of(source, channels=3, **settings):
    feed = read(source, ("height", "width", channels), values="0..255", **settings)
    return feed.array, said(feed)


def png(width, height, depth, rows=b""):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("format", ["PNG", "BMP", "WEBP", "TIFF", "PPM"])
def test_content_decides_the_format_whatever_the_file_is_called(tmp_path, monkeypatch, format):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "é t.NPY").write_bytes(encoded(IMAGE, format, lossless=True))
    feed = read("~/é t.NPY", (1, 3, 6, 8))
    np.testing.assert_array_equal(feed.array, PIXELS.transpose(2, 0, 1)[None] / np.float32(255), strict=True)
    assert feed.assumptions == ["The input's layout is NCHW.", "Colours are in RGB order.", "Values run from 0 to 1."]


@pytest.mark.parametrize(("mode", "colour"), [("RGB", (200, 100, 0)), ("CMYK", (55, 155, 255, 0))])
def test_jpeg_has_its_colour_in_rgb_and_in_cmyk(mode, colour):
    pixels, assumed = pixels_of(encoded(Image.new(mode, (8, 8), colour), "JPEG", quality=100))
    np.testing.assert_allclose(pixels[4, 4], [200, 100, 0], atol=2)
    assert ("CMYK" in assumed) == (mode == "CMYK")


def test_grey_fills_three_channels_and_colour_turns_grey_for_one():
    np.testing.assert_array_equal(pixels_of(encoded(IMAGE.getchannel(0), "PNG"))[0], PIXELS[..., [0, 0, 0]])
    pixels, assumed = pixels_of(IMAGE, channels=1)
    np.testing.assert_allclose(pixels[..., 0], PIXELS @ [0.299, 0.587, 0.114], atol=0.51)
    assert "Turned grey" in assumed


def test_palette_gives_its_colours_and_its_transparent_entry_is_white():
    image = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    image.putpalette([10, 20, 30, 40, 50, 60, 70, 80, 90])
    pixels, _ = pixels_of(encoded(image, "PNG", transparency=1))
    assert pixels.tolist() == [[[10, 20, 30], [255, 255, 255], [70, 80, 90]]]


def test_alpha_is_laid_on_white_unless_the_input_has_a_fourth_channel():
    file = encoded(Image.new("RGBA", (5, 5), (0, 100, 255, 51)), "PNG")
    pixels, assumed = pixels_of(file)
    assert (pixels[0, 0].tolist(), "laid on white" in assumed) == ([204, 224, 255], True)
    assert pixels_of(file, channels=4)[0][0, 0].tolist() == [0, 100, 255, 51]
    assert pixels_of(IMAGE, channels=4)[0][0, 0].tolist() == [*PIXELS[0, 0], 255]


def test_16_bit_greys_keep_their_range_and_their_fine_steps():
    greys = np.uint16([[0, 1, 300, 32768, 65535]])
    feed = read(encoded(Image.fromarray(greys), "PNG"), (1, 1, "h", "w"))
    np.testing.assert_allclose(feed.array[0, 0], greys / 65535, rtol=1e-6)


def test_16_bit_colours_are_read_to_8_bits_and_say_so():
    pixels, assumed = pixels_of(png(1, 1, 16, b"\0" + struct.pack(">3H", 65535, 100 * 257, 0)))
    assert (pixels.tolist(), "16-bit" in assumed) == ([[[255, 100, 0]]], True)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "JPEG"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_exif_turns_a_picture_upright(format, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored, _ = pixels_of(encoded(IMAGE, format, lossless=True))
    pixels, assumed = pixels_of(encoded(IMAGE, format, lossless=True, exif=exif))
    np.testing.assert_array_equal(pixels, np.rot90(stored, turns))
    assert ("EXIF" in assumed) == bool(turns)


@pytest.mark.parametrize("side", [11_000, 1_000_000])
def test_vast_picture_is_refused_by_its_header_alone(side):
    with pytest.raises(opscope.OpscopeError, match="may have 120,000,000 pixels"):
        pixels_of(png(side, side, 8))


@pytest.mark.parametrize("format", ["PNG", "BMP", "WEBP", "JPEG", "GIF", "TIFF"])
@pytest.mark.filterwarnings("ignore")
def test_damaged_picture_is_read_or_refused_in_our_words(format):
    whole, generator, net = encoded(IMAGE, format), np.random.default_rng(1), taking((1, 3, 5, 5))
    with pytest.raises(opscope.OpscopeError, match="cut off or damaged"):
        opscope.read_input(whole[: len(whole) // 2], net)
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[generator.integers(len(whole))] ^= 1 << generator.integers(4)
        try:
            shape = opscope.read_input(damaged, net).array.shape
        except opscope.OpscopeError:
            continue
        assert shape == (1, 3, 5, 5)


def test_crop_takes_the_centre_and_letterbox_pads():
    np.testing.assert_array_equal(pixels_of(IMAGE, size=6, fit="crop")[0], PIXELS[:, 1:7])
    centred, assumed = pixels_of(IMAGE, size=8, fit="letterbox")
    np.testing.assert_array_equal(centred, np.pad(PIXELS, ((1, 1), (0, 0), (0, 0)), constant_values=114))
    assert "114" in assumed
    cornered, _ = pixels_of(IMAGE, size=(11, 6), fit="letterbox_top_left", fill=0)
    np.testing.assert_array_equal(cornered, np.pad(PIXELS, ((0, 0), (0, 3), (0, 0))))


@pytest.mark.parametrize(
    ("settings", "right"),
    [
        ({"values": "-1..1"}, PIXELS / 127.5 - 1),
        ({"values": "ImageNet"}, (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        (
            {"values": "imagenet", "channels": "bgr"},
            ((PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])[..., ::-1],
        ),
        ({"mean": (104, 117, 123), "channels": "BGR"}, PIXELS[..., ::-1] - [104, 117, 123]),
        ({"mean": 127, "scale": 1 / 128}, (PIXELS - 127.0) / 128),
    ],
)
def test_mean_scale_and_channel_order(settings, right):
    np.testing.assert_allclose(read(IMAGE, (1, 6, 8, 3), **settings).array[0], right, atol=1e-6)


@pytest.mark.parametrize(
    ("declared", "settings", "shape"),
    [
        (("N", 3, 10, 12), {}, (1, 3, 10, 12)),
        ((2, 10, 12, 3), {}, (2, 10, 12, 3)),
        ((1, "h", "w", 3), {}, (1, 6, 8, 3)),
        ((1, 3, 12, "w"), {}, (1, 3, 12, 16)),
        ((1, 3, "side", "side"), {}, (1, 3, 8, 8)),
        ((None,) * 4, {"layout": "NHWC", "size": (5, 7)}, (1, 7, 5, 3)),
        ((3, 10, 12), {}, (3, 10, 12)),
        ((1, 28, 28), {}, (1, 28, 28)),
        (("N", 784), {}, (1, 784)),
        (None, {}, (1, 3, 6, 8)),
    ],
)
def test_size_and_layout_come_from_the_model(declared, settings, shape):
    assert read(IMAGE, declared, **settings).array.shape == shape


def test_open_size_is_rounded_to_one_that_the_net_can_take():
    net = opscope.Net()
    x = net.input("x", (1, 3, "h", "w"))
    pooled = net.add("MaxPool", x, kernel_shape=[32, 32], strides=[32, 32])
    net.output(net.add("Add", x, net.add("Tile", pooled, np.int64([1, 1, 32, 32]))))
    feed = opscope.read_input(Image.new("RGB", (3000, 1000)), net)
    assert feed.array.shape == (1, 3, 416, 1280)
    assert "leaves the size open: it is 1280 × 416" in said(feed)


@pytest.mark.parametrize(
    ("dtype", "stated", "settings", "right"),
    [
        ("uint8", None, {}, PIXELS),
        ("int8", None, {}, PIXELS - 128.0),
        ("uint8", opscope.Quantization(1 / 128, 128), {}, PIXELS),
        ("int8", opscope.Quantization(0.0186, -14), {}, PIXELS - 128.0),
        ("int8", opscope.Quantization(3 / 255, -5), {"values": "0..1"}, np.rint(PIXELS / 3) - 5),
        ("int8", opscope.Quantization(1, 0), {"values": "0..255"}, np.minimum(PIXELS, 127)),
        ("uint8", None, {"values": "0..1", "quantization": opscope.Quantization(5 / 255, 9)}, np.rint(PIXELS / 5) + 9),
    ],
)
def test_integer_inputs_get_their_own_quantisation(dtype, stated, settings, right):
    feed = read(IMAGE, (1, 6, 8, 3), dtype, stated, **settings)
    np.testing.assert_array_equal(feed.array[0], right.astype(dtype), strict=True)
    assert ("clipped" in said(feed)) == (settings.get("values") == "0..255")


@pytest.mark.parametrize(
    ("shape", "dtype", "settings", "cause"),
    [
        ((1, 3, 6, 8), "uint8", {"values": "0..1"}, "cannot hold the fractions"),
        ((1, 3, 6, 8), "int8", {"values": "0..255"}, "int8 cannot hold the value"),
        ((1, 3, 6, 8), "float32", {"layout": "NHWC"}, "It can be NCHW"),
        ((1, 3, 6, 8), "float32", {"size": 9}, r"has the shape \[1, 3, 9, 9\]"),
        ((1, 3, 6, 8), "float32", {"fit": "zoom"}, "fit must be one of"),
        ((1, 3, 6, 8), "float32", {"values": "0..1", "mean": 1}, "give it, or give those"),
        ((1, 3, 6, 8), "float32", {"sample_rate": 8000}, "does not apply"),
        ((1, 1, 6, 8), "float32", {"values": "imagenet"}, "for 3 channels, but the input has 1"),
        (("N", 1), "float32", {}, "give the size"),
        ((1, 8, 8, 320), "float32", {}, "cannot hold a picture"),
        ((1, 3, 60_000, 60_000), "float32", {}, "over the limit"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(shape, dtype, settings, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        read(IMAGE, shape, dtype, **settings)


@pytest.mark.parametrize(
    ("model", "photo", "settings"),
    [
        ("fastestdet", "chelsea", {"channels": "BGR"}),
        ("squeezenet", "coffee", {"fit": "crop", "channels": "BGR", "mean": (104, 117, 123)}),
        ("superres", "chelsea", {"channels": "BGR"}),
        ("ultraface_rfb320", "astronaut", {"mean": 127, "scale": 1 / 128}),
        ("yolox_nano_nms", "coffee", {"fit": "letterbox_top_left", "channels": "BGR", "values": "0..255"}),
        ("yunet", "solvay", {"size": (640, 448), "channels": "BGR", "values": "0..255"}),
    ],
)
def test_photo_becomes_the_input_that_the_corpus_recorded(model, photo, settings):
    path, feeds, _ = load_case(f"corpus/onnx/{model}")
    [right] = feeds.values()
    array = opscope.read_input(shared_path(f"corpus/photos/{photo}.jpg"), opscope.load(path), **settings).array
    # JPEG decoders may differ by a level.
    np.testing.assert_allclose(array, right.astype(float), atol=1.01 * np.ptp(right) / 255)
    assert array.dtype == right.dtype


@pytest.mark.parametrize(
    ("data", "greys"), [(b"P5\n2 1\n65535\n\0\0\0\xc8", [0, 200 / 65535]), (b"P2\n2 1\n255\n0 51\n", [0, 0.2])]
)
def test_a_pgm_file_says_itself_what_white_is(data, greys):
    np.testing.assert_allclose(read(data, (1, 1, "h", "w")).array.ravel(), greys, rtol=1e-6)
