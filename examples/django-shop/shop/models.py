from django.db import models


class Product(models.Model):
    item = models.CharField(primary_key=True, max_length=100)
    price_cents = models.BigIntegerField()

    class Meta:
        db_table = "products"


class Order(models.Model):
    customer = models.CharField(max_length=200)
    product = models.ForeignKey(Product, models.PROTECT, db_column="item")
    quantity = models.IntegerField()
    total_cents = models.BigIntegerField()

    class Meta:
        db_table = "orders"
