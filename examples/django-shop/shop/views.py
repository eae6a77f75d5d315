"""A small order service. The four lines marked "opledger" make place_order exactly-once."""

import json
import logging

from django.db import Error, connection, transaction
from django.http import JsonResponse
from django.views.decorators.http import require_POST

from shop.forms import OrderForm
from shop.models import Order, Product

log = logging.getLogger(__name__)


@require_POST
def place_order(request):
    if request.content_type != "application/json":
        return failure(415, "the body must be application/json")
    try:
        fields = json.loads(request.body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        return failure(400, "the body must be a JSON object")
    form = OrderForm(fields)
    if not form.is_valid():
        return failure(400, "the order is not valid", fields=form.errors)

    try:
        with transaction.atomic():
            order = create_order(**form.cleaned_data)
            response = JsonResponse({"order_id": order.id, "total_cents": order.total_cents}, status=201)
            attempt = request.headers.get("Opledger-Attempt")  # opledger
            answer = [response.status_code, json.dumps(dict(response.headers)), response.content]  # opledger
            with connection.cursor() as db:  # opledger
                db.execute("SELECT opledger.complete_http(%s, %s, %s, %s)", [attempt, *answer])  # opledger
        return response
    except Product.DoesNotExist:
        return failure(404, "there is no such item")
    except Error as error:
        # The error's further lines can hold the order's values.
        log.warning("place_order failed: %s", str(error).partition("\n")[0])
        return failure(503, "the database failed; send the same key again")


def create_order(customer, item, quantity):
    product = Product.objects.get(item=item)
    return Order.objects.create(
        customer=customer, product=product, quantity=quantity, total_cents=product.price_cents * quantity
    )


def failure(status, message, **details):
    return JsonResponse({"error": message, **details}, status=status)
