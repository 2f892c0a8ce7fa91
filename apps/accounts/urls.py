from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from apps.accounts import views

urlpatterns = [
    path(
        "sign-in/",
        LoginView.as_view(
            template_name="accounts/sign_in.html", extra_context={"title": "Sign in", "action": "Sign in"}
        ),
        name="sign-in",
    ),
    path("sign-in/link/", login_not_required(views.SignInLink.as_view()), name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("invitations/<slug:secret>/", views.invitation, name="invitation"),
    path("account/", views.account, name="account"),
    path("account/password/", views.password, name="password"),
    path("projects/new/", views.new_project, name="new-project"),
]
