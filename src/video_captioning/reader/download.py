"""Fetch an http(s) URL within limits on size and time."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import IO

import httpx

from ..limits import MAX_DOWNLOAD_SECONDS, MAX_REDIRECTS, MAX_SILENCE_SECONDS, VideoError, check_download_size

# One layer of these expands a network read about a thousandfold at most. Brotli, zstd or stacked layers could fill
# the memory before the size is checked.
_BOUNDED_ENCODINGS = ("", "identity", "gzip", "deflate")


def download(url: str, destination: IO[bytes]) -> None:
    """Write the body at `url` to `destination`."""
    # httpx times each read, not the whole, so only cancelling a task can stop a server that drips its headers.
    # The task gets its own thread because the caller's may already run an event loop, as a notebook's does.
    executor = ThreadPoolExecutor(max_workers=1)
    try:
        executor.submit(asyncio.run, _fetch(url, destination)).result()
    # httpx's exceptions can quote the URL with its secrets, so they are left out of the traceback.
    except TimeoutError:
        raise VideoError(f"the download took longer than the limit of {MAX_DOWNLOAD_SECONDS:g} s") from None
    except httpx.TimeoutException:
        raise VideoError(f"the server was silent for {MAX_SILENCE_SECONDS:g} s") from None
    except httpx.ConnectError as error:
        raise VideoError(f"the connection failed ({error})") from None
    except httpx.RemoteProtocolError, httpx.ReadError:
        raise VideoError("the download was cut off, or the reply is not valid HTTP") from None
    except httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError:
        raise VideoError("it is not a valid http(s) address, or redirects to one that is not") from None
    except httpx.HTTPError as error:
        raise VideoError(f"the download failed ({type(error).__name__})") from None
    finally:
        executor.shutdown(wait=False)


async def _fetch(url: str, destination: IO[bytes]) -> None:
    async with asyncio.timeout(MAX_DOWNLOAD_SECONDS), httpx.AsyncClient(timeout=MAX_SILENCE_SECONDS) as client:
        request = client.build_request("GET", url, headers={"Accept-Encoding": "identity"})
        # httpx's own `follow_redirects` reads the body of each redirect into memory, however long it is.
        for _ in range(MAX_REDIRECTS + 1):
            async with aclosing(await client.send(request, stream=True)) as response:
                if response.next_request is None:
                    return await _save_body(response, destination)
                request = response.next_request
    raise VideoError(f"the server redirected more than {MAX_REDIRECTS} times")


async def _save_body(response: httpx.Response, destination: IO[bytes]) -> None:
    if response.status_code != httpx.codes.OK:
        status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        raise VideoError(f"the server answered {status.strip()}")
    if response.headers.get("Content-Encoding", "").lower() not in _BOUNDED_ENCODINGS:
        raise VideoError("the server compressed it in a way that was not asked for")
    check_download_size(int(response.headers.get("Content-Length", 0)))
    async for chunk in response.aiter_bytes():
        check_download_size(destination.tell() + len(chunk))
        destination.write(chunk)
