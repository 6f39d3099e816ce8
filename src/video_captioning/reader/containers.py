"""Open a media file safely with FFmpeg, choose among its streams, and read their packets."""

import io
from collections.abc import Iterator
from typing import IO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from ..limits import MAX_PIXELS, VideoError
from .fragments import mend_fragments
from .truncation import JPEG_START

# FFmpeg's demuxers that can give video, less those for still images and text art, and less those that open other
# files or addresses: concat, dash, hls, image2, imf, mlv, vobsub, dvdvideo, script hosts, devices and RTP's family.
_VIDEO_FORMATS = (
    "4xm,anm,apng,apv,argo_brp,asf,av1,avi,avs,avs2,avs3,bethsoftvid,bfi,bink,c93,cavsvideo,cdxl,cine,dfa,dhav,dirac,"
    "dnxhd,dsicin,dv,dxa,ea,evc,film_cpk,flic,flv,gdv,gif,gxf,h261,h263,h264,hevc,hnm,hxvs,idcin,iff,ifv,ingenient,"
    "ipmovie,ipu,iv8,ivf,ivr,jpegxl_anim,jv,kux,live_flv,lmlm4,luodat,lvf,lxf,m4v,matroska,mgsts,mjpeg,mm,mods,moflex,"
    "mov,mpeg,mpegts,mpegvideo,mpjpeg,msnwctcp,mtv,mv,mxf,nc,nsv,nut,nuv,obu,ogg,paf,pdv,pmp,psxstr,pva,r3d,rl2,rm,roq,"
    "rpl,sdr2,ser,sga,siff,simbiosis_imx,smjpeg,smk,smush,swf,thp,tiertexseq,tmv,ty,usm,vc1,vc1test,vividas,vivo,vmd,"
    "vvc,wc3movie,wsvqa,wtv,xmv,yop,yuv4mpegpipe"
)
_SOUND_FORMATS = "aac,flac,mp3,wav"  # These are opened so that the error can say that there is only sound.
# Allowing no protocol is a second guard: whatever a file refers to, FFmpeg has no means to open it.
CONTAINER_OPTIONS = {"format_whitelist": f"{_VIDEO_FORMATS},{_SOUND_FORMATS}", "protocol_whitelist": "none"}
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
_NOT_FOOTAGE = Disposition.attached_pic | Disposition.timed_thumbnails
# A demuxer gets past damage in a few tries, but at a cut it fails for ever.
_MAX_FAILED_READS = 100


class _FileView:
    """A mended file, with a position of its own so that several containers can share the file.

    It has no name, so FFmpeg goes by the content and not by the extension.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0
        self._size, self._patches = mend_fragments(file)

    def read(self, count: int) -> bytes:
        if self._position >= self._size:
            return b""
        self._file.seek(self._position)
        data = self._file.read(min(count, self._size - self._position))
        for position, patch in self._patches.items():
            if -len(patch) < (start := position - self._position) < len(data):
                data = (data[: max(start, 0)] + patch[max(-start, 0) :] + data[start + len(patch) :])[: len(data)]
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            return -1  # Demuxers try offsets outside the file, and expect an error code.
        self._position = position
        return position

    def tell(self) -> int:
        return self._position


def open_container(file: IO[bytes]) -> InputContainer:
    """The container in a seekable file. It cannot open any other file or address."""
    file.seek(0)
    is_jpeg = file.read(len(JPEG_START)) == JPEG_START  # FFmpeg would take most streams of JPEGs for one image.
    try:
        return av.open(
            _FileView(file),
            "r",
            format="mjpeg" if is_jpeg else None,
            options=dict(DECODER_OPTIONS),
            container_options=dict(CONTAINER_OPTIONS),
        )
    except av.FFmpegError as error:
        raise VideoError("it is not a video or image in a supported format, or its header is damaged") from error


def video_streams(container: InputContainer) -> list[av.VideoStream]:
    """The streams of footage that can be decoded, those marked as the default first. There is at least one."""
    if container.metadata.get("major_brand") in ("heic", "heix", "mif1"):
        raise VideoError("HEIC images are not supported; convert it to JPEG")  # FFmpeg offers only their tiles.
    streams = [stream for stream in container.streams.video if not stream.disposition & _NOT_FOOTAGE]
    if not streams:
        has_cover = " and cover art" if container.streams.video else ""
        raise VideoError("it has no video stream" + (f", only sound{has_cover}" if container.streams.audio else ""))
    streams = [stream for stream in streams if stream.codec_context is not None]
    if not streams:
        raise VideoError("its video codec is not supported")
    return sorted(streams, key=_is_default, reverse=True)


def sound_stream(container: InputContainer) -> av.AudioStream | None:
    """The first sound track that is marked as the default, or else the first, of those that can be decoded."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    return max(streams, key=_is_default, default=None)


def read_packets(container: InputContainer, stream: Stream) -> Iterator[av.Packet]:
    """The packets of one stream from the present position, past any damage and as far as the file goes."""
    for other in container.streams:
        if other.index != stream.index:
            other.discard = Discard.all
    failures = 0
    while failures < _MAX_FAILED_READS:
        try:
            for packet in container.demux(stream):
                failures = 0
                yield packet
            return
        except av.FFmpegError:
            failures += 1
        except IndexError:  # PyAV can raise this after the last packet, if a new stream appeared on the way.
            return


def _is_default(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.default)
