"""Members, a study's two-factor rule, and one's own tokens."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django_filters import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from facedb import access, limits
from facedb.access.accounts import digest
from facedb.actions import accounts, password_links, second_factor, studies
from facedb.api.resources import Endpoint, Reference, Resource, id_filter
from facedb.models import ApiToken, Membership, Role, User


class EndSerializer(serializers.Serializer):
    ends_on = serializers.DateField(allow_null=True, help_text="The role's last day. Null: it has no end.")


class AddressSerializer(serializers.Serializer):
    email = serializers.EmailField(
        max_length=254, write_only=True, required=False, help_text="Where to mail a new account's invitation."
    )


class MemberSerializer(AddressSerializer):
    id = serializers.UUIDField(read_only=True)
    study = Reference(lambda user: access.studies_where(user, Role.COORDINATOR))
    username = serializers.CharField(max_length=150, source="user.username")
    role = serializers.ChoiceField(Role.choices)
    centre = Reference(access.managed_centres, allow_null=True, help_text="Null: all centres.")
    ends_on = serializers.DateField(allow_null=True, default=None, help_text="The role's last day.")
    new_account = serializers.BooleanField(write_only=True, default=False)
    has_second_factor = serializers.BooleanField(source="user.has_second_factor", read_only=True)


class LinkSerializer(serializers.Serializer):
    link = serializers.URLField(allow_null=True, read_only=True, help_text="To hand over. It is shown once.")
    mailed_to = serializers.EmailField(allow_null=True, read_only=True)


class NewMemberSerializer(MemberSerializer, LinkSerializer):
    pass


class MemberFilter(FilterSet):
    study = id_filter("study")
    centre = id_filter("centre")

    class Meta:
        model = Membership
        fields = ("role",)


class Members(Resource):
    serializer_class = MemberSerializer
    filterset_class = MemberFilter

    def rows(self, user: User) -> QuerySet[Membership]:
        return access.visible_memberships(user).select_related("user")

    def _link(self, issued: password_links.Issued) -> dict[str, Any]:
        link = issued.path and self.request.build_absolute_uri(settings.PUBLIC_URL + issued.path)
        return {"link": link or None, "mailed_to": issued.mailed_to or None}

    @extend_schema(responses={201: NewMemberSerializer})
    def create(self, request: Request) -> Response:
        """A new account's invitation is mailed, or comes back as `link`."""
        given = self.valid(MemberSerializer)
        username, address = given.pop("user")["username"], given.pop("email", "")
        member, issued = studies.add_member(username=username, **given, by=self.user), password_links.Issued()
        if given["new_account"]:
            issued = password_links.issue(member, address, by=self.user)
        return Response(dict(self.get_serializer(member).data) | self._link(issued), 201)

    @extend_schema(request=EndSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        member = self.get_object()
        if given := self.valid(EndSerializer, partial=True):
            studies.set_end(member, given["ends_on"], by=self.user)
        return Response(self.get_serializer(member).data)

    def destroy(self, request: Request, pk: str) -> Response:
        studies.remove_member(self.get_object(), by=self.user)
        return Response(status=204)

    @extend_schema(request=AddressSerializer, responses=LinkSerializer)
    @action(detail=True, methods=["post"], url_path="password-link")
    def password_link(self, request: Request, pk: str) -> Response:
        """Invite the member again, or reset their password."""
        member, address = self.get_object(), self.valid(AddressSerializer).get("email", "")
        return Response(self._link(password_links.issue(member, address, by=self.user)))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="reset-second-factor")
    def reset_second_factor(self, request: Request, pk: str) -> Response:
        member = self.get_object()
        second_factor.reset(member, by=self.user)
        return self.shown(member)


class RuleSerializer(serializers.Serializer):
    is_required = serializers.BooleanField()


class SecondFactorRule(Endpoint):
    @extend_schema(request=RuleSerializer, responses=RuleSerializer)
    def post(self, request: Request, study_id: UUID) -> Response:
        """Require two-factor sign-in of the study's members, or stop requiring it."""
        study = get_object_or_404(access.led_studies(self.user), pk=study_id)
        given = self.valid(RuleSerializer)
        second_factor.set_rule(study, given["is_required"], by=self.user)
        return Response(given)


class TokenSerializer(serializers.ModelSerializer):
    n_days = serializers.IntegerField(min_value=1, max_value=limits.MAX_TOKEN_DAYS, default=90, write_only=True)

    class Meta:
        model = ApiToken
        fields: tuple[str, ...] = ("id", "name", "n_days", "created_at", "expires_at", "made_with")
        read_only_fields = ("expires_at", "made_with")


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="It is shown once.")

    class Meta(TokenSerializer.Meta):
        fields = (*TokenSerializer.Meta.fields, "token")


class Tokens(Resource):
    """Your own tokens. One that is made with another expires no later, and is revoked with it."""

    serializer_class = TokenSerializer

    def rows(self, user: User) -> QuerySet[ApiToken]:
        return ApiToken.objects.filter(user=user.pk)

    @extend_schema(responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        """It takes another token. The first comes from the account page, which asks for the password."""
        if not isinstance(made_with := request.auth, ApiToken):
            raise PermissionDenied("Being signed in is not enough. Make a token on your account page.")
        secret = accounts.create_token(**self.valid(TokenSerializer), by=self.user, made_with=made_with)
        token = ApiToken.objects.get(sha256=digest(secret))
        return Response(dict(self.get_serializer(token).data) | {"token": secret}, 201)

    def destroy(self, request: Request, pk: str) -> Response:
        accounts.revoke_token(self.get_object(), by=self.user)
        return Response(status=204)
