from django.urls import include, path
from rest_framework.routers import SimpleRouter

from facedb.api import accounts as api
from facedb.views import accounts, idle, members, oidc, sign_in

router = SimpleRouter()
router.register("members", api.Members, basename="api-member")
router.register("tokens", api.Tokens, basename="api-token")

urlpatterns = [
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/code/", sign_in.code, name="sign-in-code"),
    path("sign-in/provider/", oidc.start, name="oidc-start"),
    path("sign-in/provider/return/", oidc.come_back, name="oidc-return"),
    path("sign-out/", sign_in.SignOut.as_view(), name="sign-out"),
    path("signed-in/", idle.state, name="signed-in"),
    path("first-account/<key>/", sign_in.first_account, name="first-account"),
    path("password/", sign_in.forgotten, name="password-forgotten"),
    path("password/<key>/", sign_in.password_link, name="password-link"),
    path("account/", accounts.account, name="account"),
    path("account/email/<key>/", accounts.confirm_email, name="account-email"),
    path("account/two-factor/", accounts.second_factor_page, name="second-factor"),
    path("account/tokens/<uuid:token_id>/revoke/", accounts.revoke_token, name="token-revoke"),
    path("studies/<uuid:study_id>/members/", members.member_list, name="members"),
    path("studies/<uuid:study_id>/members/two-factor/", members.second_factor_rule, name="second-factor-rule"),
    path("members/<uuid:membership_id>/", members.detail, name="member"),
    path("members/<uuid:membership_id>/remove/", members.remove, name="member-remove"),
    path("api/v1/studies/<uuid:study_id>/two-factor/", api.SecondFactorRule.as_view(), name="api-second-factor-rule"),
    path("api/v1/", include(router.urls)),
]
