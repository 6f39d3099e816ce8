"""Map HDR and wide-gamut video to the colours of an ordinary screen.

swscale can do this too, but it first spends seconds on a lookup table, again for every frame size and thread.
Computing on the already shrunken frame needs no table.
"""

import av
import numpy as np

# AVColorTransferCharacteristic and AVColorPrimaries values.
_PQ, _HLG = 16, 18
_BT709, _BT2020 = 1, 9

_WHITE_NITS = 203  # HDR reference white (ITU-R BT.2408)
_HLG_PEAK_NITS = 1000
_SDR_GAMMA = 2.4
_KNEE = 0.5  # Light below this share of white is left as it is.
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def needs_tone_mapping(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG) or frame.color_primaries == _BT2020


def tone_map(pixels: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert 16-bit RGB with the given colour tags to 8-bit BT.709."""
    signal = pixels.astype(np.float32) / 65535
    is_hdr = transfer in (_PQ, _HLG)
    light = (_pq_nits if transfer == _PQ else _hlg_nits)(signal) / _WHITE_NITS if is_hdr else signal**_SDR_GAMMA
    if primaries != _BT709:
        light = np.maximum(light @ _BT2020_TO_BT709.T, 0)
    if is_hdr:
        light = _compress_highlights(light)
    return np.rint(np.minimum(light, 1) ** (1 / _SDR_GAMMA) * 255).astype(np.uint8)


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    """The PQ curve of ITU-R BT.2100."""
    power = signal ** (1 / 78.84375)
    return 10000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """The HLG curve of ITU-R BT.2100, with the system gamma of 1.2 for its reference display."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _HLG_PEAK_NITS * scene * (scene @ _BT2020_LUMINANCE)[..., None] ** 0.2


def _compress_highlights(light: np.ndarray) -> np.ndarray:
    """Bend everything above the knee towards white, scaling the channels together so that hues stay."""
    brightest = np.maximum(light.max(axis=-1, keepdims=True), _KNEE)
    excess, headroom = brightest - _KNEE, 1 - _KNEE
    return light * (_KNEE + headroom * excess / (excess + headroom)) / brightest
