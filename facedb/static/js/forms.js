// Small behaviours that pages ask for by attribute, since the content security policy allows no inline script.

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !window.confirm(question)) event.preventDefault();
});

document.addEventListener("change", (event) => {
  if (event.target.form?.hasAttribute("data-autosubmit")) event.target.form.requestSubmit();
});

document.addEventListener("focusin", (event) => {
  if (event.target.hasAttribute("data-select-all")) event.target.select();
});
