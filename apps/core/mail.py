"""Describes why an e-mail was not sent."""

from smtplib import SMTPRecipientsRefused, SMTPResponseException

MAX_REASON_LENGTH = 300


def is_refusal(error: Exception) -> bool:
    """Whether the mail was turned down, and so has certainly not gone out. A malformed address is a ValueError."""
    return isinstance(error, SMTPResponseException | SMTPRecipientsRefused | ValueError)


def why_not_sent(error: Exception) -> str:
    match error:
        case SMTPRecipientsRefused():
            return _refused(*next(iter(error.recipients.values())))
        case SMTPResponseException():
            return _refused(error.smtp_code, error.smtp_error)
        case OSError():
            return _sentence("The mail server could not be reached", error.strerror or str(error))
    return _sentence("The e-mail could not be written", str(error))


def _refused(code: int, reply: bytes | str) -> str:
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return _sentence("The mail server refused the e-mail", f"{code} {text}")


def _sentence(prefix: str, reason: str) -> str:
    words = reason[:MAX_REASON_LENGTH].replace("\0", " ").split()  # PostgreSQL refuses NUL
    return f"{prefix}: {' '.join(words).rstrip('.')}."
