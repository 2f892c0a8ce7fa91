"""Reads pages and downloads. A test asks for figures, elements and key words, so that sentences may change."""

import csv
import io
import re
from html import unescape


def text_of(page):
    """Without its tags, on one line."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def finding_of(page):
    """The text of the sentence that a result page opens with."""
    return text_of(re.search(r'<p class="finding[^>]*>(.*?)</p>', page, re.DOTALL)[1])


def figures_in(text):
    """Its numbers as they are written, in their order."""
    return re.findall(r"(?<![\w@#.])\d+(?:[,.:]\d+)*%?", text)


def phrases(*parts):
    """A pattern for a text that has all these whole words or figures, in any order."""
    return re.compile("^" + "".join(rf"(?=[\s\S]*(?<![\w.,]){re.escape(part)}(?!\w))" for part in parts))


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def job_file_rows(team, job, name):
    return csv_rows(team.page(f"/jobs/{job.pk}/files/{name}"))
