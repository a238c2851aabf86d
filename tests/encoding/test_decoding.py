"""A file embeds as what a person sees in it."""

import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from clipdebias import BadImageError
from clipdebias.encoding.decoding import Viewer, as_seen, open_image
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.sources import list_images

Turn = Image.Transpose
# What a camera stores, for each EXIF orientation, of an upright scene.
STORED = {2: Turn.FLIP_LEFT_RIGHT, 3: Turn.ROTATE_180, 4: Turn.FLIP_TOP_BOTTOM, 5: Turn.TRANSPOSE}
STORED |= {6: Turn.ROTATE_90, 7: Turn.TRANSVERSE, 8: Turn.ROTATE_270}
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def seen(content):
    return np.asarray(as_seen(open_image(content)), int)


def turned(image, orientation, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {} if format == "TIFF" else {"quality": 95}
    return saved(image.transpose(STORED[orientation]), format, exif=exif.tobytes(), **options)


@pytest.mark.parametrize("format", ["JPEG", "MPO", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_pictures_are_turned_upright(crops, orientation, format):
    if format == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    assert np.abs(seen(turned(crops[1], orientation, format)) - crops[1]).mean() < 4


@pytest.mark.parametrize("orientation", STORED)
def test_a_large_jpeg_decoded_small_shows_the_same_view(crops, orientation):
    content = turned(crops[1].resize((1003, 701)), orientation, "JPEG")
    full, shrunken = (Viewer(Preprocessing(48, 48), over)(content) for over in (None, 1.5))
    assert 0 < np.abs(np.asarray(full, int) - shrunken).mean() < 1.5


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (RAMP.astype(np.uint16) * 257, "PNG"),
        (RAMP.astype(np.uint16) * 257, "TIFF"),
        (RAMP.astype(np.uint16) * 257, "PPM"),
        (RAMP.astype(np.int32), "TIFF"),
        (RAMP.astype(np.float32), "TIFF"),
        (RAMP.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_deep_grey_is_scaled_to_8_bits(values, format):
    np.testing.assert_array_equal(seen(saved(Image.fromarray(values), format))[..., 0], RAMP)


def deep_png(values):
    """A 16-bit PNG of one to four channels, which Pillow cannot write."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = values.shape
    header = struct.pack(">IIBB3x", width, height, 16, [0, 4, 2, 6][channels - 1])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + rows, b"IEND"]))


def deep_tiff(values, order, is_deflated):
    """A 16-bit RGB TIFF. Pillow reads a plain one itself, and a deflated one through libtiff."""
    strip = values.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if is_deflated else strip
    tags = {256: values.shape[1], 257: len(values), 258: 16, 259: 8 if is_deflated else 1, 262: 2}
    tags |= {273: 8 + 2 + 8 * 12 + 4, 277: 3, 279: len(strip)}
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, n) for tag, n in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return start + entries + bytes(4) + strip


def in_bits(levels, bits):
    return np.rint(levels * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_deep_file_is_scaled_by_the_bits_that_it_holds(bits):
    grey, colour = in_bits(RAMP, bits), np.dstack([RAMP, RAMP.T, 255 - RAMP])
    files = [saved(Image.fromarray(grey), format) for format in ("PNG", "TIFF", "PPM")]
    files += [saved(Image.fromarray(grey.astype(kind)), "TIFF") for kind in (np.int32, np.float32)]
    files += [deep_png(np.dstack([grey, np.full_like(grey, top)])) for top in (grey.max(), 65535)]
    for file in files:
        np.testing.assert_array_equal(seen(file), np.dstack([RAMP] * 3))

    deep = in_bits(colour, bits)
    files = [deep_png(deep), deep_png(np.dstack([deep, np.full_like(grey, 65535)]))]
    files += [deep_tiff(deep, order, deflated) for order in "<>" for deflated in (False, True)]
    for file in files:
        np.testing.assert_array_equal(seen(file), colour)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("step", [256, 257])
def test_a_dark_picture_widened_from_8_bits_stays_dark(channels, step):
    dark = np.dstack([RAMP // 8] * channels).astype(np.uint16)
    np.testing.assert_array_equal(seen(deep_png(dark * step))[..., 0], RAMP // 8)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about the damage
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_damaged_exif_never_stops_a_picture(format):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Make: "A camera"})
    exif.update({ExifTags.Base.XResolution: 72.0, ExifTags.Base.ResolutionUnit: 2})
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ExposureTime] = 0.01
    sound, image = exif.tobytes(), Image.new("RGB", (4, 2), "grey")
    cut = [sound[:end] for end in range(7, len(sound))]
    altered = [
        sound[:at] + bytes([byte]) + sound[at + 1 :]
        for at in range(6, len(sound))
        for byte in (0, 2, 7, 255)
    ]
    shapes = {seen(saved(image, format, exif=tags)).shape for tags in cut + altered}
    assert shapes == {(2, 4, 3), (4, 2, 3)}
    # The orientation still counts when another tag holds the wrong type.
    mistyped = sound.replace(b"\x01\x1a\x00\x05", b"\x01\x1a\x00\x02")
    assert mistyped != sound
    assert seen(saved(image, format, exif=mistyped)).shape == (4, 2, 3)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("oversampling", [None, 1])
def test_a_jpeg_is_not_held_to_pillows_limit(crops, oversampling, progressive, monkeypatch):
    content = saved(crops[1], "JPEG", progressive=progressive)
    viewer = Viewer(Preprocessing(24, 24), oversampling)
    expected = viewer(content)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(viewer(content), expected)
    assert Image.MAX_IMAGE_PIXELS == 1000


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "RGB"])
def test_transparency_is_white(mode):
    options = {
        "P": {"transparency": 0},
        "L": {"transparency": 0},
        "RGB": {"transparency": (0,) * 3},
    }
    assert (seen(saved(Image.new(mode, (4, 4)), "PNG", **options.get(mode, {}))) == 255).all()


def test_an_animation_is_its_first_frame():
    first, second = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    assert (seen(saved(first, "GIF", save_all=True, append_images=[second])) == (255, 0, 0)).all()


def test_a_users_image_is_not_changed(tiny, crops):
    image = Image.open(io.BytesIO(turned(crops[1].resize((900, 600)), 6, "JPEG")))
    tiny.images(image)
    assert image.size == (600, 900)
    assert image.getexif()[ExifTags.Base.Orientation] == 6


def test_a_thin_strip_is_cropped_before_it_is_enlarged():
    strip = Image.new("RGB", (1, 500_000), "red")  # resized whole, it would take 100 GB
    assert (Viewer(Preprocessing(224, 224))(strip) == (255, 0, 0)).all()


@pytest.mark.parametrize("size", [(1, 1), (100, 100), (100, 230), (640, 99), (1300, 900)])
def test_the_simd_resize_follows_pillows(crops, size):
    image, preprocessing = crops[0].resize(size), Preprocessing(100, 100)
    exact, hurried = Viewer(preprocessing)(image), Viewer(preprocessing, simd_above=0)(image)
    assert np.abs(exact.astype(int) - hurried).mean() < 0.05


@pytest.mark.parametrize("orientation", [None, 3, 6])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_the_hurried_jpeg_path_sees_what_the_exact_one_does(crops, mode, orientation):
    image, preprocessing = crops[1].convert(mode), Preprocessing(64, 64)
    content = turned(image, orientation, "JPEG") if orientation else saved(image, "JPEG")
    hurried = Viewer(preprocessing, simd_above=0, skips_pillow=True)
    assert np.abs(Viewer(preprocessing)(content).astype(int) - hurried(content)).mean() < 0.05
    with pytest.raises(OSError, match="truncated"):
        hurried(content[:-300])


def test_the_shared_ordinary_images(clip, shared):
    folder = shared / "ordinary-images"
    given, as_people_see = clip.images(folder / "given"), clip.images(folder / "seen")
    assert len(given) == 7
    assert (given * as_people_see).sum(axis=1).min() > 0.9999
    assert np.isfinite(clip.images(folder / "awkward")).all()
    for file in (folder / "broken").iterdir():
        with pytest.raises(BadImageError, match=file.name):
            clip.images(file)


def test_heic_is_read_with_its_extra(crops):
    pillow_heif = pytest.importorskip("pillow_heif")
    file = io.BytesIO()
    pillow_heif.from_pillow(crops[1]).save(file, quality=90)
    assert np.abs(seen(file.getvalue()) - crops[1]).mean() < 4


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_pillow_mode_is_read(mode):
    white = {
        "PA": 0,
        "I": 255,
        "F": 1.0,
        "1": 1,
        "CMYK": 0,
        "YCbCr": (255, 128, 128),
        "HSV": (0, 0, 255),
    }
    white |= {"LAB": (255, 128, 128), "La": (255, 255), "RGBa": (255,) * 4, "RGBX": (255,) * 4}
    image = Image.new(mode, (4, 4), 65535 if mode.startswith("I;16") else white.get(mode, "white"))
    assert seen(image).min() >= 250


def swapped_profile():
    """An ICC profile whose red is sRGB's blue, and the reverse."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....", 1).replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


@pytest.mark.parametrize(
    ("format", "mode"),
    [("JPEG", "RGB"), ("PNG", "RGBA"), ("PNG", "P"), ("WEBP", "RGB"), ("TIFF", "RGB")],
)
def test_a_colour_profile_is_applied_and_a_damaged_one_is_not(format, mode):
    red = Image.new("RGB", (16, 16), "red").convert(mode)
    viewer = Viewer(Preprocessing(8, 8), 2, simd_above=0, skips_pillow=True)
    for profile, colour in (swapped_profile(), (0, 0, 255)), (b"rubbish", (255, 0, 0)):
        assert np.abs(viewer(saved(red, format, icc_profile=profile)) - np.array(colour)).max() < 20


def test_a_folder_as_people_leave_it(crops, tmp_path):
    root = tmp_path / "root"
    kept = ["a/UPPER.JPG", "a/é 😀 'x'.png", "b.jpg/in.webp", "linked/far.jpg"]
    for name in [
        *kept[:3],
        "../away/far.jpg",
        "../outside.jpg",
        ".git/a.jpg",
        "a/._x.jpg",
        "@eaDir/t.jpg",
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        crops[0].save(root / name)
    (root / "Thumbs.db").touch()
    for link, target in ("linked", "../away"), ("a/loop", ".."), ("up", ".."), ("self", "self"):
        (root / link).symlink_to(target)
    assert list_images(root) == [str(root / name) for name in kept]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "backdrop"), [(255, 128), (240, 128), (200, 255), (0, 255)])
def test_a_shape_on_transparency_stands_out_from_its_backdrop(mode, ink, backdrop):
    icon = Image.new("RGBA", (16, 16), (255, 255, 255, 0))
    icon.paste((ink, ink, ink, 255), (4, 4, 8, 12))
    expected = np.full((16, 16, 3), backdrop)
    expected[4:12, 4:8] = ink
    np.testing.assert_array_equal(as_seen(open_image(saved(icon.convert(mode), "PNG"))), expected)
