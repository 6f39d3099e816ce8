"""Word senses and Wu-Palmer similarity, through NLTK's reader of a WordNet 3.0 folder."""

import io
import warnings
from itertools import product
from pathlib import Path
from typing import Any

DEBIAN_WORDNET = Path("/usr/share/wordnet")
NOUN, VERB = "n", "v"
# WordNet's numbered classes of senses. NLTK reads them from a file that Debian's package leaves out.
_LEXNAMES = """
    adj.all adj.pert adv.all noun.Tops noun.act noun.animal noun.artifact noun.attribute noun.body noun.cognition
    noun.communication noun.event noun.feeling noun.food noun.group noun.location noun.motive noun.object noun.person
    noun.phenomenon noun.plant noun.possession noun.process noun.quantity noun.relation noun.shape noun.state
    noun.substance noun.time verb.body verb.change verb.cognition verb.communication verb.competition verb.consumption
    verb.contact verb.creation verb.emotion verb.motion verb.perception verb.possession verb.social verb.stative
    verb.weather adj.ppl
""".split()  # noqa: SIM905


def open_wordnet(folder: Path) -> Any:
    """NLTK's reader for the folder that holds `data.noun`."""
    if not (folder / "data.noun").is_file():
        raise ValueError(f"{folder} holds no WordNet: run apt install wordnet-base, or give its folder as --wordnet.")
    try:
        import nltk
    except ImportError as error:
        raise ImportError("Reading WordNet needs NLTK: run pip install nltk") from error

    class EnglishWordNet(nltk.corpus.reader.WordNetCorpusReader):
        def open(self, file: str) -> Any:
            if file == "lexnames":
                return io.StringIO("\n".join(f"{index} {name} 0" for index, name in enumerate(_LEXNAMES)))
            return super().open(file)

        def map_wn(self, version: str = "wordnet") -> None:
            """Only other languages need this mapping, for which NLTK would load its own copy of WordNet."""

    nltk.data.path.append(str(folder.resolve()))  # NLTK reads only from folders on this list
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        return EnglishWordNet(str(folder.resolve()), None)


def wu_palmer(wordnet: Any, first: str, second: str, part_of_speech: str, senses: int | None = None) -> float:
    """The similarity, from 0 to 1, of two words' closest senses, optionally among their commonest `senses`."""
    if first == second:
        return 1.0
    pairs = product(*(wordnet.synsets(word, part_of_speech)[:senses] for word in (first, second)))
    return max((one.wup_similarity(other) or 0.0 for one, other in pairs), default=0.0)
