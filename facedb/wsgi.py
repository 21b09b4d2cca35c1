import gc
import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "facedb.settings")
# At the default of 700, one large page in ten waits a tenth of a second for a full collection.
gc.set_threshold(10_000)
application = get_wsgi_application()
