from django.urls import path

from apps.dashboard.views import assets, dataset, erasure, flows, jobs, library, log, run, status, team, track

urlpatterns = [
    path("health/", status.health, name="health"),
    path("projects/<int:project_id>/jobs/", jobs.job_list, name="jobs"),
    path("projects/<int:project_id>/run/<slug:kind_name>/", run.run, name="run"),
    path("projects/<int:project_id>/workers/", status.workers, name="workers"),
    path("jobs/<int:job_id>/", jobs.job, name="job"),
    path("jobs/<int:job_id>/log/", jobs.job_log, name="job-log"),
    path("datasets/<int:dataset_id>/", dataset.dataset, name="dataset"),
    path("datasets/<int:dataset_id>/figures.csv", dataset.figures, name="figures-download"),
    path("datasets/<int:dataset_id>/flows.csv", flows.download, name="flows-download"),
    path("datasets/<int:dataset_id>/track.csv", track.download, name="track-download"),
    path("zones/<int:zone_set_id>/", assets.zone_set, name="zones"),
    path("models/<int:model_id>/", assets.model, name="model"),
    path("files/<int:upload_id>/", assets.upload, name="upload"),
    path("projects/<int:project_id>/assets/", library.library, name="assets"),
    path("assets/<int:asset_id>/edit/", assets.edit, name="edit-asset"),
    path("assets/<int:asset_id>/move/", assets.move, name="move-asset"),
    path("assets/<int:asset_id>/delete/", assets.delete, name="delete-asset"),
    path("mappings/<int:mapping_id>/delete/", library.delete_mapping, name="delete-mapping"),
    path("datasets/<int:dataset_id>/erase/", erasure.erase, name="erase"),
    path("erasures/<int:erasure_id>/", erasure.erasure, name="erasure"),
    path("projects/<int:project_id>/team/", team.team, name="team"),
    path("projects/<int:project_id>/team/invite/", team.invite, name="invite"),
    path("projects/<int:project_id>/team/log/", log.log, name="log"),
    path("projects/<int:project_id>/team/log.csv", log.download, name="log-download"),
    path("members/<int:member_id>/role/", team.change_role, name="change-role"),
    path("members/<int:member_id>/remove/", team.remove_member, name="remove-member"),
    path("invitations/<int:invitation_id>/revoke/", team.revoke_invitation, name="revoke-invitation"),
]
