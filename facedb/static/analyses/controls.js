// A choice from a list applies at once. Ticks and typed numbers wait for the button, since several often change together.

document.querySelector(".analysis-form").addEventListener("change", (event) => {
  if (event.target instanceof HTMLSelectElement) event.target.form.requestSubmit();
});
