"""Makes a form's POST idempotent, so that a double click or a reload starts its work only once."""

import hashlib
import json
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from apps.jobs.models import Submission


def idempotent_post(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """For a view whose response has a Location when it accepts its form. The same form, sent again, goes there.

    That response is a redirect or, if it shows a secret that must not be stored, a page.
    """

    @wraps(view)
    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # Django masks the token anew for each page that it serves, so the token tells two copies of a form apart.
        if "csrfmiddlewaretoken" not in request.POST:
            return view(request, *args, **kwargs)
        sent = json.dumps([request.user.pk, request.get_full_path(), list(request.POST.lists())])
        with transaction.atomic():
            # The second of two requests waits here until the first has ended.
            submission, is_new = Submission.objects.get_or_create(key=hashlib.sha256(sent.encode()).hexdigest())
            if not is_new:
                messages.info(request, "That form was sent twice, and taken once. To repeat it, open the form anew.")
                return HttpResponseRedirect(submission.location)
            response = view(request, *args, **kwargs)
            if "Location" in response:
                submission.location = response["Location"]
                submission.save()
            else:
                submission.delete()
            return response

    return guarded
