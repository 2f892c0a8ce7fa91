from django.urls import path

from apps.schedules.views import actions, editor, inboxes, schedules

urlpatterns = [
    path("projects/<int:project_id>/schedules/", schedules.schedule_list, name="schedules"),
    path("projects/<int:project_id>/schedules/new/", editor.new, name="new-schedule"),
    path("projects/<int:project_id>/inboxes/new/", inboxes.new_inbox, name="new-inbox"),
    path("schedules/<int:schedule_id>/", schedules.schedule, name="schedule"),
    path("schedules/<int:schedule_id>/metrics.csv", schedules.metrics, name="schedule-metrics"),
    path("schedules/<int:schedule_id>/edit/", editor.edit, name="edit-schedule"),
    path("schedules/<int:schedule_id>/run/", actions.run_now, name="run-schedule"),
    path("schedules/<int:schedule_id>/try-again/", actions.try_again, name="try-schedule-again"),
    path("schedules/<int:schedule_id>/cancel/", actions.cancel_run, name="cancel-schedule-run"),
    path("schedules/<int:schedule_id>/pause/", actions.pause, name="pause-schedule"),
    path("schedules/<int:schedule_id>/resume/", actions.resume, name="resume-schedule"),
    path("schedules/<int:schedule_id>/delete/", actions.delete, name="delete-schedule"),
]
