import gc
import os

from django.core.wsgi import get_wsgi_application
from threadpoolctl import threadpool_limits

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "facedb.settings")
# At the default of 700, one large page in ten waits a tenth of a second for a full collection.
gc.set_threshold(10_000)
application = get_wsgi_application()
# A page's matrices are small. More threads would only spin, and take the cores from other requests.
threadpool_limits(1, "blas")
